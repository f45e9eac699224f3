import re
from dataclasses import replace
from datetime import timedelta

import pytest
from django.utils import timezone

from issues.models import Issue
from tests.dashboard.views.scene import add_runs, troubled
from tests.factories import TaskFactory, holding, open_issue, record
from truant.catalog.models import Override, Task
from truant.catalog.policy import load_policy
from truant.judge.clocks.outages import Gap
from truant.judge.facts import TaskFacts
from truant.judge.kinds import Kind
from truant.judge.metrics.measured import MeasuredRun, Measurements
from truant.judge.metrics.ranges import UsualRange
from truant.judge.rules import judge_task
from truant.judge.run_facts import (
    AwaitedReport,
    EmptyRuns,
    QueueFacts,
    RunFacts,
    Success,
    Unverified,
)
from truant.judge.thresholds import Thresholds
from truant.judge.verdicts import CLEAR

STRICT = {
    "stalled_after": 60,
    "min_duration": 60,
    "no_work_threshold": 1,
    "require_completion": True,
    "expect": ["files > 5"],
}


def test_the_page_gives_evidence_runbook_and_comments_as_text(admin):
    issue = open_issue(now=timezone.now(), runbook="https://wiki.example/sync")
    comment = {"issue": f"{issue.pk}:1", "action": "commented", "note": "<b>mine</b>"}
    admin.post("/issues/triage/", comment)
    text = admin.get(issue.get_absolute_url()).text
    for words in ("Failed 3 times in a row", "Each run succeeds", "&lt;b&gt;mine&lt;/b&gt;"):
        assert words in text
    assert 'href="https://wiki.example/sync"' in text


def test_every_kind_has_something_to_try_and_a_past_tense(admin):
    now, limits = timezone.now(), replace(Thresholds(), **STRICT)
    then = now.timestamp() - 7200
    waits = (AwaitedReport(then, "run-1"),)
    lost = (Unverified(Gap(then, then + 60), then),)
    runs = RunFacts(lost, waits, waits, Success(then, 1, "run-1"), (EmptyRuns(3, None, then),))
    queue = RunFacts(queue=QueueFacts(now.timestamp(), 900, None, 4, now.timestamp()))
    usual = {"rows": UsualRange(900, 950, 900, 200, None)}
    measured = Measurements(
        (MeasuredRun("run-1", then, then, {"rows": 3, "files": 0}, usual=usual),)
    )
    verdicts, later = {}, now + timedelta(days=1)
    for facts in (runs, queue):
        judged = judge_task(TaskFacts(now.timestamp(), runs=facts, measured=measured), limits)
        verdicts |= {kind: verdict for kind, verdict in judged.items() if verdict.details}
    for kind in Kind:
        task = TaskFactory(is_queue=kind.startswith("queue"))
        subject = task.service if kind.startswith(("scheduler", "service")) else task
        [entry] = record([(subject, kind, verdicts.get(kind) or holding(kind, now))], now)
        response = admin.get(f"/issues/{entry.issue_id}/")
        assert response.context["diagnosis"].answer.advice, kind
        if response.context["can_be_allowed"]:
            assert admin.get(f"/issues/{entry.issue_id}/allow/").context["wins"]
        present = response.context["explanation"].seen
        record([(subject, kind, CLEAR)], now)
        past, a_day_on = (
            Issue.objects.get(pk=entry.issue_id).explain(at).seen for at in (now, later)
        )
        assert past == a_day_on and not re.search(
            r"\b(ago|is|has|have|Still|Running)\b", past.replace("may have", "")
        ), (present, past)
        assert not re.search(r"<dd>(None|\d{4}-)", response.text), kind


def test_a_task_that_appeared_later_is_offered_as_the_new_name(admin):
    issue = troubled("mail", Kind.MISSED, schedule="0 2 * * *")
    TaskFactory(name="send-mail")
    assert "renamed to" not in admin.get(issue.get_absolute_url()).text
    Task.objects.filter(name="mail").update(created_at=timezone.now() - timedelta(days=3))
    assert "renamed to &quot;send-mail&quot;" in admin.get(issue.get_absolute_url()).text


def test_allowing_longer_is_previewed_then_keeps_everything_else(admin):
    kept = {"severity": "critical", "runbook": "https://wiki.example/", "cost_center": "ops"}
    Override.objects.create(task="sync:*", thresholds={"failure_threshold": 3}, **kept)
    issue, sibling = troubled("sync:orders", Kind.OVERRUNNING), TaskFactory(name="sync:stock")
    add_runs(issue.task, [(timezone.now().timestamp() - 86_400, "succeeded", 9000, 0)])
    shown = admin.get(f"/issues/{issue.pk}/allow/").context
    assert (shown["value"], shown["preview"].cleared) == ("4h", [issue])
    assert [match.task_id for match in shown["preview"].won] == [issue.task_id]
    assert not admin.get(f"/issues/{issue.pk}/allow/?value=90m").context["clears"]
    assert Override.objects.count() == 1

    for value in ("3h", "4h"):
        admin.post(f"/issues/{issue.pk}/allow/", {"value": value})
    mine, other = (load_policy().for_task(task.key) for task in (issue.task, sibling))
    assert mine.override.thresholds == {"failure_threshold": 3, "overrun_after": 4 * 3600}
    assert {name: getattr(mine.override, name) for name in kept} == kept
    assert other.thresholds.overrun_after == 3600


@pytest.mark.parametrize("value", ["", "soon", "0", "-5m"])
def test_a_value_that_is_no_duration_is_refused_beside_its_field(admin, value):
    issue = troubled("sync", Kind.MISSED)
    response = admin.post(f"/issues/{issue.pk}/allow/", {"value": value})
    assert (response.status_code, 'id="id_value_error"' in response.text) == (400, True)
    assert not Override.objects.exists()


def test_a_failure_cannot_be_allowed_longer(admin):
    assert admin.get(f"/issues/{troubled('sync').pk}/allow/").status_code == 404
