import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests.factories import NOON, ServiceFactory, TaskFactory, open_issue
from tests.support.admin import act, errors_of, form_at, page_of, sign_in_with, submit
from truant.catalog.configuration import Origin
from truant.catalog.keys import digest_of
from truant.catalog.models import Defaults, Health, Override, ReportKey, Service, Task

TASKS = "/admin/catalog/task/"
KEYS = "/admin/catalog/reportkey/"


def test_a_person_declares_a_task(admin_client):
    typed = {"name": "export", "schedule": "0 2 * * *", "timezone": "Europe/Berlin"}
    submit(admin_client, f"{TASKS}add/", service=ServiceFactory().pk, dialect="celery", **typed)
    task = Task.objects.get(**typed)
    assert (task.dialect, task.schedule_origin) == ("celery", Origin.PERSON)
    assert task.schedule_changed is not None
    assert "At 02:00 every day (Europe/Berlin)" in admin_client.get(page_of(task)).text


@pytest.mark.parametrize("service", ["shop", "²", "\0"])
def test_a_service_that_is_no_id_is_refused_at_its_field(admin_client, service):
    response = submit(admin_client, f"{TASKS}add/", service=service, name="export")
    assert list(errors_of(response)) == ["service"]


@pytest.mark.parametrize(
    ("typed", "field"),
    [
        ({"schedule": "61 * * * *"}, "schedule"),
        ({"schedule": "0 2 * * *", "timezone": "Mars/Base"}, "timezone"),
        ({"schedule": "0 2 * * *", "every": "5m"}, "every"),
        ({"every": "often"}, "every"),
        ({"completion_url": "https://shop.example/done"}, "completion_url"),
        ({"slug": "taken"}, "slug"),
        ({"name": "other"}, "name"),
    ],
)
def test_a_bad_declaration_is_refused_at_its_field(admin_client, typed, field):
    service = TaskFactory(name="other", slug="taken").service
    response = submit(admin_client, f"{TASKS}add/", **{"service": service.pk, "name": "a"} | typed)
    assert list(errors_of(response)) == [field]
    assert Task.objects.count() == 1


def test_saving_keeps_what_a_report_changed_while_the_form_was_open(admin_client):
    task = TaskFactory(every=90.0, schedule_origin=Origin.REPORT, schedule_changed=1)
    shown = form_at(admin_client, page_of(task))
    reported = {"schedule": "0 3 * * *", "every": None, "schedule_changed": 2, "scheduler": True}
    Task.objects.update(**reported)
    with CaptureQueriesContext(connection) as queries:
        admin_client.post(page_of(task), shown | {"slug": "mine"})
    assert Task.objects.filter(slug="mine", schedule_origin=Origin.REPORT, **reported).exists()
    [update] = [q["sql"] for q in queries if 'UPDATE "catalog_task"' in q["sql"]]
    assert re.findall(r'(\w+)"? =', update) == ["slug", "id"]


def test_clearing_a_schedule_hands_it_back_to_reports(admin_client):
    task = TaskFactory(schedule="0 2 * * *", schedule_origin=Origin.PERSON)
    submit(admin_client, page_of(task), schedule="")
    assert Task.objects.values_list("schedule", "schedule_origin").get() == ("", Origin.NONE)


def test_a_task_shows_where_each_threshold_comes_from(admin_client):
    Defaults.objects.create(thresholds={"overrun_after": 7200})
    Override.objects.create(task="sync:*", thresholds={"missed_after": 900})
    task = TaskFactory(name="sync:a", own_thresholds={"missed_after": 60, "failure_threshold": 2})
    page = admin_client.get(page_of(task)).text
    assert re.findall(r"<td>(\w+)</td><td>(\w+)</td><td>([^<]+)", page)[:4] == [
        ("missed_after", "15m", "Override"),
        ("overrun_after", "2h", "Defaults"),
        ("failure_threshold", "2", "Import, check-in or scheduler"),
        ("skip_threshold", "3", "Built in"),
    ]
    assert "sync:*</a>" in page


def test_a_completion_url_keeps_its_secret(admin_client, client, django_user_model):
    task = TaskFactory(completion_url="https://me:hunter2@shop.example/{run_id}")
    sign_in_with(client, django_user_model, "view_task")
    for viewer in (admin_client, client):
        page = viewer.get(page_of(task)).text
        assert "shop.example" in page
        assert "hunter2" not in page
    submit(admin_client, page_of(task), slug="a")
    assert Task.objects.get(slug="a").completion_url == task.completion_url


def test_a_queue_and_a_schedule_that_went_bad_still_have_pages(admin_client):
    assert submit(admin_client, page_of(TaskFactory(is_queue=True))).status_code == 302
    broken = TaskFactory(schedule="0 2 * * *", timezone="Mars/Base")
    assert "It cannot be read" in admin_client.get(page_of(broken)).text


def test_retiring_resolves_issues_and_can_be_undone(admin_client):
    issue = open_issue()
    assert "Retired 1 service" in act(
        admin_client, "/admin/catalog/service/", "retire", [issue.service]
    )
    issue.refresh_from_db()
    assert (issue.status, Task.objects.get().health) == ("resolved", Health.RETIRED)
    act(admin_client, TASKS, "judge_again", [issue.task])
    assert Task.objects.filter(retired_at=None, service__retired_at=None).exists()
    assert "Retired 1 task" in act(admin_client, TASKS, "retire", [issue.task])


def test_only_what_has_no_history_can_be_deleted(admin_client):
    kept = [open_issue().task, TaskFactory(last_start=NOON.timestamp())]
    for task in [*kept, TaskFactory()]:
        admin_client.post(f"{TASKS}{task.pk}/delete/", {"post": "yes"})
    admin_client.post(f"/admin/catalog/service/{kept[0].service_id}/delete/", {"post": "yes"})
    assert (list(Task.objects.order_by("pk")), Service.objects.count()) == (kept, 1)
    assert "delete_selected" not in admin_client.get(TASKS).text


def test_a_key_is_shown_once_and_can_be_revoked(admin_client):
    created = submit(admin_client, f"{KEYS}add/", service="shop")
    [secret] = re.findall(r">([0-9a-f]{32})<", created.text)
    key = ReportKey.objects.get(service="shop", digest=digest_of(secret))
    assert "no-store" in created["Cache-Control"]
    for url in (KEYS, f"{KEYS}{key.pk}/change/", f"{KEYS}{key.pk}/history/", "/admin/"):
        assert secret not in admin_client.get(url).text
    act(admin_client, KEYS, "revoke", [key])
    assert ReportKey.objects.get().revoked_at is not None


@pytest.mark.parametrize(
    "name",
    ["catalog/task", "catalog/service", "catalog/override", "issues/issue", "issues/historyentry"],
)
def test_a_list_costs_no_query_per_row_and_has_nothing_inline(admin_client, name):
    def cost_with(numbers):
        for number in numbers:
            open_issue(TaskFactory(service__name=f"service-{number}"))
            Override.objects.create(task=str(number))
        with CaptureQueriesContext(connection) as queries:
            page = admin_client.get(f"/admin/{name}/").text
        assert 'aria-label="Sections"' in page
        assert not re.search(r"<style|\sstyle=|\son\w+=|<script(?![^>]*\ssrc=)", page)
        return len(queries)

    assert cost_with([0, 1]) == cost_with([2, 3, 4])
