from datetime import timedelta

import pytest
from django.contrib.sessions.models import Session
from django.urls import reverse

from tests.factories import NOON
from tests.support.reported_runs import days_ago, report, report_run, run_cleanup
from truant.catalog.models import Override
from truant.db.leases import HeldLease, LeaseLost
from truant.runs.models import Attempt, CostTotal, Summary, Usage
from truant.runs.retention import cleanup, failed_output, pacing

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def _small_batches(monkeypatch):
    monkeypatch.setattr(pacing, "BATCH", 3)
    monkeypatch.setattr(pacing, "REST", 0)


def stored():
    return set(Attempt.objects.values_list("run_id", flat=True))


def test_only_old_runs_that_went_well_are_removed():
    old = days_ago(40)
    report_run("succeeded", old, usage={"rows": 1})
    report("skipped", "skipped", old)
    report_run("skipped, then run", old + 60, attempt=2)
    report("skipped, then run", "skipped", old)
    report_run("failed", old, "failed")
    report_run("failed its items", old, items_failed=3, items_processed=0)
    report_run("retried", old, "failed")
    report_run("retried", old + 60, attempt=2)
    report_run("killed and retried", old, None)
    report_run("killed and retried", old + 60, attempt=2)
    report_run("unfinished", old, None)
    report("only committed", "committed", old)
    report_run("ended lately", old, took=20 * 86_400)
    report_run("run again lately", old)
    report_run("run again lately", days_ago(2), attempt=2)
    report_run("committed lately", old)
    report("committed lately", "committed", days_ago(2))
    report_run("within the 30 days", days_ago(29.9))
    report_run("latest", days_ago(1))
    before = stored()
    assert run_cleanup() == 3
    assert before - stored() == {"succeeded", "skipped", "skipped, then run"}
    assert not Usage.objects.exists()
    assert run_cleanup() == 0


def test_each_tasks_latest_run_stays_however_old():
    for number in (2, 9, 4, 7, 5):
        report_run(f"monthly {number}", days_ago(30 * number), task="monthly")
        report_run(f"at once {number}", days_ago(50), task="burst")
    run_cleanup()
    assert stored() == {"monthly 2", "at once 5"}


def test_an_override_sets_how_long_a_task_keeps_its_runs():
    Override.objects.create(task="brief", thresholds={"keep_successful": 86_400})
    Override.objects.create(task="long", thresholds={"keep_successful": 90 * 86_400})
    for task in ("brief", "plain", "long"):
        for age in (60, 5, 0):
            report_run(f"{task} {age}", days_ago(age), task=task)
    run_cleanup()
    assert stored() == {"brief 0", "plain 0", "plain 5", "long 0", "long 5", "long 60"}


def test_a_replayed_event_brings_no_run_back():
    report_run("old", days_ago(40))
    report_run("new", days_ago(1))
    run_cleanup()
    assert Summary.objects.get().horizon == days_ago(30)
    Override.objects.create(task="*", thresholds={"keep_successful": 365 * 86_400})
    run_cleanup()
    report_run("old", days_ago(40), None)
    assert stored() == {"new"}


def test_a_slow_streak_keeps_the_runs_that_it_is_counted_from():
    Override.objects.create(task="idle", thresholds={"no_work_threshold": 2})
    report_run("ran", days_ago(300))
    for month in range(2, 7):
        report(f"skip {month}", "skipped", days_ago(30 * month))
        report_run(f"idle {month}", days_ago(30 * month), task="idle", items_processed=0)
    run_cleanup()
    assert stored() == {"skip 2", "skip 3", "skip 4", "idle 2", "idle 3", "idle 4"}


def test_a_success_stays_while_it_is_unconfirmed_or_the_last_to_be_timed():
    Override.objects.create(task="export", thresholds={"require_completion": True})
    Override.objects.create(task="timed", thresholds={"min_duration": 60})
    report_run("unconfirmed", days_ago(50))
    report_run("confirmed", days_ago(45))
    report("confirmed", "committed", days_ago(45))
    report("skipped", "skipped", days_ago(44))
    report_run("latest", days_ago(1))
    report_run("long enough", days_ago(50), task="timed", took=90)
    report_run("too short", days_ago(40), task="timed")
    report_run("failed", days_ago(1), "failed", task="timed")
    run_cleanup()
    assert stored() == {"unconfirmed", "latest", "too short", "failed"}


def test_a_holder_that_lost_its_lease_removes_nothing():
    report_run("old", days_ago(40))
    report_run("new", days_ago(1))
    with pytest.raises(LeaseLost):
        cleanup.remove_old_runs(HeldLease("cleanup", "stale"), NOON)
    assert (stored(), CostTotal.objects.count()) == ({"old", "new"}, 0)


def test_expired_sessions_go_too():
    for day in range(-5, 2):
        Session.objects.create(session_key=str(day), expire_date=NOON + timedelta(days=day))
    run_cleanup()
    assert set(Session.objects.values_list("pk", flat=True)) == {"0", "1"}


def test_old_failed_runs_beyond_the_newest_keep_their_error_and_lose_their_output(
    monkeypatch, client, admin_user
):
    monkeypatch.setattr(failed_output, "KEPT_WHOLE", 2)
    told = {"error": "Disk full", "output": "Traceback"}
    for task, ages in {"old": [90, 80, 70, 60], "busy": [40, 9, 8, 7], "rare": [90, 80]}.items():
        for age in ages:
            report_run(f"{task} {age}", days_ago(age), "failed", task=task, **told)
    report_run("old 60", days_ago(59), "failed", task="old", attempt=2, **told)
    report_run("old 80", days_ago(79), task="old", attempt=2, **told)
    report_run("killed", days_ago(95), None, task="old", **told)
    assert run_cleanup() == 0
    report("old 90", "failed", days_ago(90) + 10, task="old", **told)  # Sent again.
    bare = Attempt.objects.filter(output="")
    assert sorted(one.run_id for one in bare) == ["busy 40", "old 80", "old 80", "old 90"]
    assert {one.error for one in Attempt.objects.all()} == {"Disk full"}
    client.force_login(admin_user)
    for run_id, says_so in [("old 90", True), ("old 70", False)]:
        page = client.get(reverse("run", args=[Attempt.objects.get(run_id=run_id).pk])).text
        assert ("output was removed" in page, "Traceback" in page) == (says_so, not says_so)
