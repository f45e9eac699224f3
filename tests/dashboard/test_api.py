import json
from collections import defaultdict
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from ninja.openapi.schema import OpenAPISchema
from pydantic import TypeAdapter

from dashboard.api.frame.answers import Page
from dashboard.api.maintenance import WINDOWS
from dashboard.api.runs import RunPage
from dashboard.api.tasks import TASKS
from issues.models import HistoryEntry
from issues.shapes import IssueShape, IssueWithHistory, issue_json
from notifications.models import MaintenanceWindow
from tests.factories import NOON, ServiceFactory, TaskFactory, open_issue, record
from tests.support.reported_runs import days_ago, report_run
from truant.catalog.models import Health, Task
from truant.judge.kinds import Kind
from truant.judge.verdicts import CLEAR

HUGE = "9" * 30


def ids(response):
    assert response.status_code == 200, response.content
    return [item["id"] for item in response.json()["items"]]


def test_issues_have_the_shared_shape_and_match_their_schema(api):
    issue = open_issue()
    listed = api.get("/api/v1/issues").json()
    assert listed == {"items": [issue_json(issue, timezone.now())], "count": 1}
    Page[IssueShape].model_validate(listed)
    one = api.get(f"/api/v1/issues/{issue.pk}").json()
    assert one == listed["items"][0] | {"history_count": 1, "history": one["history"]}
    assert TypeAdapter(IssueWithHistory).validate_python(one).history[0].action == "opened"


def test_issues_are_filtered_and_the_worst_come_first(api):
    failing = open_issue(TaskFactory(name="sync"))
    stopped = open_issue(ServiceFactory(name="crm", environment="staging"), Kind.SCHEDULER_STOPPED)
    over = open_issue()
    record([(over.task, Kind.FAILING, CLEAR)], NOON)
    for query, expected in {
        "": [stopped, failing],
        "status=all": [failing, stopped, over],
        "status=resolved": [over],
        "status=all&holds=false": [over],
        "kind=failing": [failing],
        "severity=critical": [stopped],
        "service=crm": [stopped],
        "environment=production": [failing],
        "task=sync": [failing],
        "task=nothing": [],
        "limit=1&offset=1": [failing],
    }.items():
        assert ids(api.get(f"/api/v1/issues?{query}")) == [i.pk for i in expected], query
    assert api.get("/api/v1/issues?limit=1").json()["count"] == 2


def test_triage_needs_no_body_and_is_recorded_under_the_tokens_user(api):
    path = f"/api/v1/issues/{open_issue().pk}"
    steps = [
        ("resolve", "", "resolved"),
        ("reopen", {"note": "too soon", "episode": 1}, "open"),
        ("ignore", {"note": None}, "ignored"),
        ("snooze", {"for": "4h"}, "snoozed"),
        ("snooze", {"until": "2100-01-01T01:00+01:00"}, "snoozed"),
        ("comment", {"note": "waiting on the bank"}, "snoozed"),
    ]
    for verb, body, status in steps:
        answer = api.post(f"{path}/{verb}", body).json()
        assert (answer["status"], answer["history"][-1]["by"]) == (status, "oncall")
    assert answer["snoozed_until"] == "2100-01-01T00:00:00Z"
    assert [entry["note"] for entry in answer["history"][2::4]] == [
        "too soon",
        "waiting on the bank",
    ]


def test_an_action_on_a_replaced_episode_is_a_conflict(api):
    issue = open_issue()
    record([(issue.task, Kind.FAILING, CLEAR)], NOON)
    open_issue(issue.task, now=NOON + timedelta(days=1))
    answer = api.post(f"/api/v1/issues/{issue.pk}/resolve", {"episode": 1})
    assert (answer.status_code, "episode 2" in answer.json()["detail"]) == (409, True)
    assert api.get(f"/api/v1/issues/{issue.pk}").json()["status"] == "open"


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("issues?status=opne", 422, "status: Input should be 'open'"),
        ("issues?kind=late", 422, "kind:"),
        ("issues?holds=perhaps", 422, "holds:"),
        ("issues?servce=shop", 422, '"servce" is not a parameter'),
        ("issues?service=a&service=b", 422, "service is given more than once"),
        ("issues?service=a%00b", 422, "service: holds a NUL"),
        ("issues?" + "a=1&" * 2000, 400, "Too many parameters"),
        ("tasks?name=" + "x" * 501, 422, "name: String should have at most 500"),
        ("tasks?limit=0", 422, "limit:"),
        ("tasks?limit=10001", 422, "10000"),
        ("tasks?offset=-1", 422, "offset:"),
        (f"tasks?offset={HUGE}", 422, "offset:"),
        ("tasks?limit=" + "9" * 5000, 422, "limit:"),
        ("runs?limit=1001", 422, "1000"),
        ("runs?since=never", 422, 'since: "never" is not a time'),
        ("runs?until=0001-01-01", 422, "out of range"),
        ("runs?state=ok", 422, "state:"),
        ("runs?component=%00", 422, "component: holds a NUL"),
        (f"runs?after=1_{HUGE}", 422, "not a place"),
        ("maintenance?limit=NaN", 422, "limit:"),
        (f"tasks/{HUGE}", 404, "There is no task"),
        (f"issues/{HUGE}", 404, "There is no issue"),
        ("issues/%00", 404, "no such path"),
        ("issues/", 404, "none ends in /"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_nonsense_in_a_url_is_refused_with_its_cause(api, path, status, cause):
    answer = api.get(f"/api/v1/{path}")
    assert answer.status_code == status
    assert cause in answer.json()["detail"]


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("issues/{}/resolve", "{", 400, "Cannot parse"),
        ("issues/{}/resolve", "[" * 100_000, 400, "Cannot parse"),
        ("issues/{}/resolve", "[1]", 422, "dictionary"),
        ("issues/{}/resolve", " " * 3_000_000, 413, "2.5 MB"),
        ("issues/{}/resolve", {"note": "a\0b"}, 422, "note: holds a NUL"),
        ("issues/{}/resolve", {"note": "\ud800"}, 422, "note"),
        ("issues/{}/resolve", {"\ud800": 1}, 422, "string"),
        ("issues/{}/resolve", {"note": "x" * 10_001}, 422, "10,000"),
        ("issues/{}/resolve", {"episode": int(HUGE)}, 422, "episode:"),
        ("issues/{}/resolve", {"epsiode": 1}, 422, "epsiode:"),
        (f"issues/{HUGE}/resolve", "", 404, "There is no issue"),
        ("issues/{}/comment", "", 422, "needs some text"),
        ("issues/{}/snooze", "", 422, '"for"'),
        ("issues/{}/snooze", {}, 422, '"for"'),
        ("issues/{}/snooze", {"for": "soon"}, 422, "not a duration"),
        ("issues/{}/snooze", {"for": "\ud800"}, 422, "for:"),
        ("issues/{}/snooze", {"for": 1e308}, 422, "not a duration"),
        ("issues/{}/snooze", {"until": "2001-01-01"}, 422, "in the future"),
        ("issues/{}/snooze", {"until": "9999-12-31T23:59-23:00"}, 422, "out of range"),
        ("maintenance", "", 422, "needs a JSON body"),
        ("maintenance", {"service": "shop"}, 422, "for: Field required"),
        ("maintenance", {"service": "shop", "for": 0}, 422, "longer than 0s"),
        ("maintenance", {"service": "s" * 201, "for": 60}, 422, "service:"),
        ("maintenance/end", {"service": "a\0"}, 422, "service: holds a NUL"),
        ("maintenance/end", {"service": "\ud800"}, 422, "service:"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_bad_body_is_refused_with_its_cause_and_changes_nothing(api, path, body, status, cause):
    path = path.format(open_issue().pk)
    answer = api.post(f"/api/v1/{path}", body if isinstance(body, str) else json.dumps(body))
    assert answer.status_code == status
    assert cause in answer.json()["detail"]
    assert (HistoryEntry.objects.count(), MaintenanceWindow.objects.count()) == (1, 0)


def test_tasks_are_listed_filtered_and_fetched(api):
    sync = TaskFactory(name="sync", schedule="0 2 * * *", last_success=NOON.timestamp())
    broken = TaskFactory(service=ServiceFactory(name="crm"), health=Health.PROBLEM)
    record([], NOON)
    listed = api.get("/api/v1/tasks").json()
    Page[TASKS.answer].model_validate(listed)
    assert listed["items"][0] == api.get(f"/api/v1/tasks/{sync.pk}").json()
    assert listed["items"][0]["last_success"] == "2027-03-01T12:00:00Z"
    assert ids(api.get("/api/v1/tasks?health=ok")) == [sync.pk]
    assert ids(api.get("/api/v1/tasks?name=sync")) == [sync.pk]
    assert ids(api.get("/api/v1/tasks?service=crm")) == [broken.pk]


@pytest.mark.parametrize("health", [Health.OK, Health.WAITING, Health.PROBLEM])
def test_a_judged_task_is_unknown_while_the_scan_is_overdue(api, health):
    task = TaskFactory(health=health)
    TaskFactory(health=Health.RETIRED)
    assert api.get(f"/api/v1/tasks/{task.pk}").json()["health"] == "unknown"
    assert ids(api.get(f"/api/v1/tasks?health={health}")) == []
    assert ids(api.get("/api/v1/tasks?health=unknown")) == [task.pk]


@pytest.mark.parametrize("name", ["issues", "tasks"])
def test_a_list_makes_as_many_queries_for_many_rows_as_for_one(api, name):
    def queries():
        with CaptureQueriesContext(connection) as captured:
            assert len(ids(api.get(f"/api/v1/{name}"))) == Task.objects.count()
        return len(captured)

    open_issue()
    queries()  # A token's first use is noted.
    for_one = queries()
    for _ in range(5):
        open_issue()
    assert queries() == for_one


def test_runs_are_filtered_and_match_their_schema(api):
    report_run("a", days_ago(3), "failed", component="db", usage={"rows": 2}, meta={"k": [1]})
    report_run("a", days_ago(3) + 60, attempt=2, component="db")
    report_run("b", days_ago(2), "failed", task="mail", service="crm", scheduled=False)
    listed = RunPage.model_validate(api.get("/api/v1/runs").json())
    assert [len(run.attempts) for run in listed.items] == [1, 2]
    for query, expected in {
        "": "ba",
        "task=export": "a",
        "service=crm": "b",
        "environment=staging": "",
        "component=db": "a",
        "state=failed": "b",
        "state=running": "",
        "scheduled=false": "b",
        "since=2027-02-27": "b",
        "until=2027-02-27T00:00Z": "a",
    }.items():
        answer = api.get(f"/api/v1/runs?{query}").json()
        assert [run["run_id"] for run in answer["items"]] == list(expected), query
        assert (answer["count"], answer["count_is_exact"]) == (len(expected), True)


@pytest.mark.parametrize("way", ["offset", "after"])
def test_every_run_is_reached_although_counting_stops_early(api, monkeypatch, way):
    monkeypatch.setattr("truant.runs.queries.paging.COUNTED", 3)
    monkeypatch.setattr("truant.runs.queries.paging.SMALL_HISTORY", 6)
    for number in range(7):
        report_run(str(number), days_ago(1) + number // 2 / 3, ["failed", "succeeded"][number % 2])
    seen, counts, place = [], [], {}
    for _ in range(4):
        answer = api.get("/api/v1/runs", {"limit": 2, **place}).json()
        seen += [run["run_id"] for run in answer["items"]]
        counts.append((answer["count"], answer["count_is_exact"]))
        place = {"offset": len(seen)} if way == "offset" else {"after": answer["next"]}
    assert (seen, answer["next"]) == (list("6543210"), None)
    if way == "offset":
        assert counts == [(3, False), (5, False), (7, True), (7, True)]


def test_a_deploy_opens_and_ends_a_maintenance_window(api):
    answer = api.post("/api/v1/maintenance", {"service": "shop", "for": "15m"})
    assert answer.status_code == 201
    window = TypeAdapter(WINDOWS.answer).validate_python(answer.json())
    assert (window.end - window.start, window.opened_by) == (timedelta(minutes=15), "oncall")
    assert window.open_until == window.end
    assert api.get("/api/v1/maintenance").json() == {"items": [answer.json()], "count": 1}
    assert api.post("/api/v1/maintenance/end", {"service": "shop"}).json() == {"ended": 1}
    assert api.get("/api/v1/maintenance").json()["count"] == 0


def test_openapi_describes_every_operation_with_its_bearer_token(api):
    schema = api.get("/api/v1/openapi.json").json()
    assert {"/api/v1/issues/{id}/resolve", "/api/v1/tasks", "/api/v1/runs"} <= set(schema["paths"])
    schemes = schema["components"]["securitySchemes"]
    for operations in schema["paths"].values():
        for operation in operations.values():
            assert schemes[next(iter(operation["security"][0]))]["scheme"] == "bearer"


def test_no_two_shapes_share_a_name(api, monkeypatch):
    """OpenAPI knows a shape by the name of its class, so one would silently replace the other."""
    fields, add = defaultdict(set), OpenAPISchema.add_schema_definitions

    def note(self, shapes):
        for name, shape in shapes.items():
            fields[name].add(tuple(shape.get("properties") or shape.get("enum", ())))
        add(self, shapes)

    monkeypatch.setattr(OpenAPISchema, "add_schema_definitions", note)
    api.get("/api/v1/openapi.json")
    assert "Action" in fields
    assert [name for name, forms in fields.items() if len(forms) > 1] == []
