"""Which totals are counted again, and that no change is lost between counts and the cleanup."""

import pytest

from scanner.jobs import JOBS, due_jobs, run_job
from tests.factories import NOON
from tests.support.reported_runs import days_ago, report, report_run, run_cleanup
from truant.catalog.models import Task
from truant.runs.evidence.completions import record_answers
from truant.runs.models import Attempt
from truant.runs.retention import cleanup
from truant.runs.totals import counting
from truant.runs.totals.job import TOTALS_JOB
from truant.runs.totals.total import Total

pytestmark = pytest.mark.django_db
NOW = NOON.timestamp()


class RunIds(Total):
    """A total that notes what it is asked, and lets a test act in the middle of a count."""

    def __init__(self):
        self.saved, self.removed, self.meanwhile = [], [], []

    def recount(self, task_ids, changed_from, now):
        if self.meanwhile:
            self.meanwhile.pop()()
        return lambda ids: self.saved.extend(at for pk, at in changed_from.items() if pk in ids)

    def before_removal(self, attempts):
        self.removed += attempts.values_list("run_id", flat=True)

    def count(self, tasks=None):
        self.saved = []
        counting.bring_up_to_date(NOW, tasks)
        return self.saved


@pytest.fixture
def total(monkeypatch):
    monkeypatch.setattr(counting, "TOTALS", [total := RunIds()])
    report_run("old", days_ago(50))
    report_run("open", days_ago(3), None)
    assert total.count() == [0]
    return total


def test_nothing_is_counted_twice(total):
    assert not counting.has_stale_totals(NOW)
    assert total.count() == []


@pytest.mark.parametrize(
    ("run_id", "fields", "days"),
    [
        ("new", {}, 1),
        ("open", {}, 3),
        ("old", {"attempt": 2}, 50),
        ("backfill", {"scheduled_for": days_ago(9)}, 9),
    ],
)
def test_a_report_is_counted_from_the_start_of_its_run(total, run_id, fields, days):
    report(run_id, "succeeded", days_ago(1), **fields)
    report("later", "succeeded", NOW)
    assert total.count(Task.objects.none()) == []
    assert total.count() == [days_ago(days)]


def test_a_completion_record_is_counted(total):
    record_answers({Attempt.objects.get(run_id="open").pk: True}, NOW)
    assert total.count() == [days_ago(3)]


def test_a_report_that_arrives_during_a_count_is_counted_by_the_next(total):
    report("a", "succeeded", days_ago(2))
    total.meanwhile.append(lambda: report("b", "succeeded", days_ago(1)))
    assert (total.count(), total.count()) == ([days_ago(2)], [days_ago(1)])


def test_a_count_that_was_overtaken_is_not_saved(total):
    report("a", "succeeded", days_ago(2))
    total.meanwhile.append(lambda: counting.bring_up_to_date(NOW))
    assert total.count() == [days_ago(2)]


def test_a_count_that_crashed_is_made_again(total):
    report("a", "succeeded", days_ago(2))
    total.meanwhile.append(lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        total.count()
    assert total.count() == [days_ago(2)]


def test_the_cleanup_leaves_a_run_until_it_has_been_counted(total, monkeypatch):
    still_judged = cleanup.still_judged

    def report_late(limits):
        report_run("late", days_ago(40))
        return still_judged(limits)

    with monkeypatch.context() as patch:
        patch.setattr(cleanup, "still_judged", report_late)
        run_cleanup()
    assert total.removed == ["old"]
    run_cleanup()
    assert (total.removed, total.saved) == (["old", "late"], [0, days_ago(40)])


def test_the_periodic_job_runs_only_while_there_is_something_to_count(total):
    assert TOTALS_JOB not in [job.name for job in due_jobs(NOON)]
    report("a", "succeeded", days_ago(2))
    assert TOTALS_JOB in [job.name for job in due_jobs(NOON)]
    run_job(JOBS[TOTALS_JOB])
    assert total.saved == [0, days_ago(2)]
