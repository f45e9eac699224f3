"""Tasks: declared schedules, effective thresholds and retirement."""

from collections.abc import Iterable
from typing import Any

from django.conf import settings
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.template.loader import render_to_string
from django.utils import timezone

from dashboard.admin.frame.base import KeepsHistoryAdmin, folded
from dashboard.forms.catalog import TaskForm
from dashboard.server.gate import access_of, actor_of
from dashboard.templatetags.formats import minute
from dashboard.views.tasks.task_facts import task_status
from issues.retirement import retire_tasks
from notifications.models import Channel
from provisioning.config import doubts
from truant.catalog.configuration import Origin
from truant.catalog.models import TASK_SEARCH_FIELDS, Override, Task
from truant.catalog.operations import save_tasks, unretire_tasks
from truant.catalog.policy import load_policy
from truant.catalog.secret_urls import mask_url
from truant.judge.durations import format_duration
from truant.judge.threshold_origins import threshold_origins
from truant.judge.times import as_datetime
from truant.runs.protocols.ping_filters import FILTER_FIELDS
from truant.wording import counted


@admin.register(Task)
class TaskAdmin(KeepsHistoryAdmin):
    intro = "Tasks appear as their metrics or reports arrive. Add one to be told if it never runs."
    form = TaskForm
    save_operation = staticmethod(save_tasks)
    list_display = ["name", "service", "health", "declared", "schedule_origin"]
    list_filter = ["health", "service__environment", "is_queue"]
    linked_by = ["service__id__exact"]
    list_select_related = ["service"]
    search_fields = [*TASK_SEARCH_FIELDS, "slug"]
    ordering = ["name", "id"]
    autocomplete_fields = ["service"]
    actions = ["retire", "judge_again"]

    class Media:
        js = ["admin-autocomplete.js"]

    def get_object(self, request: HttpRequest, object_id: str, from_field: Any = None) -> Any:
        if task := super().get_object(request, object_id, from_field):
            # For `effective`, which Django calls without the request.
            task.viewable_overrides = self.admin_site.get_model_admin(Override).get_queryset(
                request
            )
        return task

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        # A read-only page prints a field's stored value, credentials and all.
        hidden = obj and not self.has_change_permission(request, obj)
        reports = ["slug", "uuid", *["ping_url"] * bool(obj and obj.uuid)]
        reports.append("completion_address" if hidden else "completion_url")
        reports += ["assigned_channels"] * bool(obj and obj.channel_ids)
        notes = folded("Tags and description", ["tags", "description"])
        own = [
            ("Schedule", {"fields": [*["reading"] * bool(obj), "schedule", "every", "timezone"]}),
            folded("Its scheduler", ["scheduler", "dialect"]),
            notes,
            # It would print the references to other teams' tasks too. The task's page has them.
            *([] if hidden else [folded("Dependencies", ["after"])]),
            folded("Ping URLs and reports", reports),
            folded("Filters on pings", FILTER_FIELDS),
        ]
        if obj is None:
            return [(None, {"fields": ["service", "name"]}), *own]
        return [
            (None, {"fields": ["service", "name", "health"]}),
            *([notes] if obj.is_queue else own),
            folded("Effective thresholds", ["effective"]),
        ]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        computed = ["reading", "ping_url", "assigned_channels", "effective"]
        return ["service", "name", "health", *computed] if obj else []

    def warnings(self, request: HttpRequest, rows: Iterable[Task]) -> list[str]:
        """Staff who may edit every task are still told only of the upstream ones that they see."""
        return doubts.about_rows(Task, rows, str, access_of(request), timezone.now())

    def view_on_site(self, task: Task) -> str:
        return task.get_absolute_url()

    @admin.display(description="Schedule")
    def declared(self, task: Task) -> str:
        if task.every:
            return f"every {format_duration(task.every)}"
        return f"{task.schedule} ({task.timezone})" if task.schedule else "-"

    @admin.display(description="Ping URL")
    def ping_url(self, task: Task) -> str:
        return task.ping_url(settings.SITE_URL)

    @admin.display(description="Assigned channels")
    def assigned_channels(self, task: Task) -> str:
        channels = Channel.objects.filter(pk__in=task.channel_ids or ()).order_by("name", "pk")
        names = [one.name for one in channels if one.reaches_services_of(task.service.team_id)]
        return f"{', '.join(names) or 'None'}. Set through Healthchecks' management API."

    @admin.display(description="Completion URL")
    def completion_address(self, task: Task) -> str:
        return mask_url(task.completion_url)

    @admin.display(description="As saved")
    def reading(self, task: Task) -> str:
        status = task_status(task, scan_is_overdue=False)
        if status.schedule_error:
            return f"It cannot be read. {status.schedule_error}"
        if (schedule := status.schedule) is None:
            return "None is declared. Unless gauges give its due times, it cannot be missed."
        author = Origin(task.schedule_origin or Origin.IMPORT).label.lower()
        text = f"{schedule.words()}. Set by {author}."
        due = None if schedule.every else schedule.next_after(timezone.now().timestamp())
        if due is None:
            return text
        return f"{text} Next due {minute(as_datetime(due))}."

    @admin.display(description="Thresholds")
    def effective(self, task: Any) -> str:
        policy = load_policy()
        rows = threshold_origins(policy, task.key, task.own_thresholds)
        override = policy.for_task(task.key).override
        may_open = override and task.viewable_overrides.filter(pk=override.id).exists()
        context = {"rows": rows, "override": override, "may_open": may_open, "key": task.key}
        return render_to_string("admin/catalog/task/effective.html", context)

    @admin.action(description="Retire selected tasks", permissions=["change"])
    def retire(self, request: HttpRequest, tasks: QuerySet[Task]) -> None:
        count = retire_tasks(tasks, timezone.now(), actor_of(request))
        self.message_user(request, f"Retired {counted(count, 'task')}. History stays.")

    @admin.action(description="Un-retire selected tasks", permissions=["change"])
    def judge_again(self, request: HttpRequest, tasks: QuerySet[Task]) -> None:
        count = unretire_tasks(tasks, timezone.now(), actor_of(request))
        self.message_user(request, f"Brought back {counted(count, 'task')}.")
