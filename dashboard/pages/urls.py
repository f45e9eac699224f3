from django.urls import path

from catalog.models import Service, Task
from dashboard.pages import allowance, digest, first_run, inbox, issue, task, task_list, triage

urlpatterns = [
    path("", inbox.inbox),
    path("issues/triage/", triage.triage),
    path("issues/undo/", triage.take_back),
    path("issues/<int:pk>/", issue.issue_page),
    path("issues/<int:pk>/allow/", allowance.allow_longer),
    path("tasks/", task_list.task_list),
    path("tasks/<int:pk>/", task.task_page),
    path("tasks/<int:pk>/gauges/", task.gauge_history),
    path("tasks/<int:pk>/retire/", task.retire, {"model": Task}),
    path("services/<int:pk>/retire/", task.retire, {"model": Service}),
    path("digest/", digest.digest_page),
    path("start/", first_run.start),
    path("start/key/", first_run.new_key),
]
