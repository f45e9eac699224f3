import math

import pytest
import time_machine

from issues import ledger
from issues.events import Triage
from issues.models import Action, HistoryEntry, Issue
from scanner.check import check_connection
from scanner.levels import accept_level
from tests.scanner.sources.adapters.cluster import CronJob, Job, export
from tests.scanner.sources.gauges.stories import ORIGIN, Library, moment
from tests.support.scheduler import DAY, HOUR, MINUTE
from truant.actors import TRUANT
from truant.catalog.models import Override, Service, Task
from truant.runs.models import DailyMetric
from truant.runs.totals.metrics import add_polled_durations

library = Library()
M = MINUTE
WEEKLY = CronJob("other", schedule="0 0 * * 5")


@pytest.fixture
def cluster(watch):
    return lambda story, **fields: watch(story, profile="kubernetes", **fields)


@library.story
def misses_an_hour(s):
    export(s, 0, 130 * M, CronJob("report", [Job(0), Job(2 * HOUR)]))


def test_a_cronjob_is_missed_and_recovers_in_its_namespace(cluster):
    w = cluster(misses_an_hour)
    assert w.scan(M, 65 * M) == set()
    assert w.scan(66 * M) == {"missed report"}
    assert (w.issue("missed").since, w.issue("missed").task.key[:2]) == (
        moment(HOUR),
        ("shop", "production"),
    )
    assert w.scan(121 * M) == set()
    assert (w.history(), w.blind()) == (["opened missed", "resolved missed"], [])


def test_an_unretired_cronjob_owes_nothing_from_before(cluster):
    w = cluster(misses_an_hour)
    assert w.scan(66 * M) == {"missed report"}
    w.retire_and_unretire(67 * M, 70 * M)
    assert w.scan(80 * M) == set()


def test_a_miss_is_found_on_first_sight(cluster):
    assert cluster(misses_an_hour).scan(90 * M) == {"missed report"}


def test_a_quiet_pass_makes_three_queries_and_a_store_with_no_cronjobs_one(cluster):
    w = cluster(misses_an_hour)
    assert (w.scan(4 * M), w.result.queries) == (set(), 4)  # One more times a new success.
    assert (w.scan(5 * M), w.result.queries) == (set(), 3)
    assert (w.scan(DAY), w.result.errors) == (set(), [])
    w.connection.delete()
    w = cluster("no_such_story")
    assert (w.scan(5 * M), w.result.queries) == (set(), 1)


def test_the_connection_test_counts_cronjobs(cluster):
    with time_machine.travel(moment(5 * M)):
        told = check_connection(cluster(misses_an_hour).connection)
        assert told == "It answers. Namespaces: 1. CronJobs: 1."
        assert "has no CronJobs" in check_connection(cluster("no_such_story").connection)


@library.story
def london(s):
    july = 30 * DAY
    job = CronJob("report", [Job(july + 2 * HOUR)], "0 3 * * *", "Europe/London")
    export(s, july + 2 * HOUR, july + 27 * HOUR, job, step=240)


def test_due_times_are_in_the_cronjobs_zone(cluster):
    w = cluster(london)
    assert w.scan(30 * DAY + 4 * HOUR, 31 * DAY + HOUR) == set()
    assert w.scan(31 * DAY + 2 * HOUR + 10 * M) == {"missed report"}
    assert w.issue("missed").since == moment(31 * DAY + 2 * HOUR)


@library.story
def suspended_and_resumed(s):
    export(s, 0, 190 * M, CronJob("report", [Job(0)], suspended=range(30 * M, 150 * M)))


@pytest.mark.parametrize("earlier", [[], [20 * M], [20 * M, 70 * M, 149 * M]])
def test_a_suspended_cronjob_owes_nothing_until_its_next_time_after_the_resume(cluster, earlier):
    w = cluster(suspended_and_resumed)
    w.scan(*earlier, 151 * M, 160 * M, 184 * M)
    assert (w.history(), w.health()) == ([], "ok")
    assert w.scan(186 * M) == {"missed report"}
    assert w.issue("missed").since == moment(3 * HOUR)


@library.story
def moved_into_the_past(s):
    job = CronJob("report", [Job(0)], "0 0 * * *", rescheduled=(90 * M, "0 1 * * *"))
    export(s, 0, 110 * M, job)


@pytest.mark.parametrize("earlier", [[], [80 * M]])
def test_a_due_time_that_a_deploy_put_in_the_past_does_not_count(cluster, earlier):
    assert cluster(moved_into_the_past).scan(*earlier, 91 * M, 105 * M) == set()


@library.story
def hangs_and_forbids(s):
    export(s, 0, 130 * M, CronJob("report", [Job(0, took=80 * M)], policy="Forbid"))


def test_a_job_that_holds_up_the_next_overruns_and_is_not_missed(cluster):
    w = cluster(hangs_and_forbids)
    assert w.scan(59 * M) == set()
    assert w.scan(61 * M, 75 * M) == {"overrunning report"}
    assert w.scan(81 * M, 100 * M) == set()
    assert w.scan(126 * M) == {"missed report"}


def test_nor_is_it_missed_if_the_hold_ended_unseen(cluster):
    assert cluster(hangs_and_forbids).scan(90 * M) == set()


@library.story
def one_hangs_among_others(s):
    jobs = [Job(0, took=math.inf), Job(HOUR)]
    export(s, 0, 80 * M, CronJob("report", jobs))


def test_a_hung_job_is_found_while_later_ones_succeed(cluster):
    assert cluster(one_hangs_among_others).scan(70 * M) == {"overrunning report"}


@library.story
def job_series_are_lost(s):
    lost = CronJob("report", [Job(0, took=math.inf, erased=65 * M)], "0 0 * * *")
    paused = CronJob("paused", [Job(0, took=math.inf, suspended=True)], "0 0 * * *")
    export(s, 0, 90 * M, lost, paused)


def test_an_active_job_with_no_series_is_unknown_and_a_suspended_one_is_not_running(cluster):
    w = cluster(job_series_are_lost)
    assert w.scan(62 * M, 75 * M, 85 * M) == {"overrunning report"}
    assert ("no kube_job series" in w.blind()[0], w.health("paused")) == (True, "ok")


@library.story
def old_failure_lingers(s):
    export(s, 0, 115 * M, CronJob("report", [Job(0, fails=True), Job(HOUR)]))


def test_an_old_failed_job_never_outlives_a_later_success(cluster):
    w = cluster(old_failure_lingers)
    assert w.scan(30, 2 * M, 60 * M + 15) == {"failing report"}
    w.scan(62 * M, 63 * M, 110 * M)
    assert w.history() == ["opened failing", "resolved failing"]


def test_nor_on_first_sight_and_a_failed_job_is_not_running(cluster):
    assert cluster(old_failure_lingers).scan(110 * M) == set()


@library.story
def fails_thrice_and_is_erased(s):
    failures = [Job(at, fails=True, erased=at + 3 * M) for at in (10 * M, 20 * M, 30 * M)]
    jobs = [Job(0), *failures, Job(70 * M, by_hand=True)]
    export(s, 0, 80 * M, CronJob("report", jobs, "0,10,20,30 0 * * *"))


@pytest.mark.parametrize("passes", [range(M, 30 * M, 2 * M), [5 * M, 19 * M]])
def test_erased_failures_are_counted_and_stand_until_a_success(cluster, passes):
    Override.objects.create(task="report", thresholds={"failure_threshold": 3})
    w = cluster(fails_thrice_and_is_erased)
    assert w.scan(*passes) == set()
    assert w.scan(32 * M, 33 * M, 69 * M) == {"failing report"}
    assert w.issue("failing").details["failures_in_a_row"] == 3
    assert w.scan(72 * M) == set()


def test_only_a_new_failure_reopens_what_a_person_resolved(cluster):
    w = cluster(fails_thrice_and_is_erased)
    w.scan(5 * M, 12 * M)
    ledger.triage({w.issue("failing").pk: None}, Triage(Action.RESOLVED, "oncall"), moment(13 * M))
    assert w.scan(14 * M, 19 * M) == set()
    assert w.scan(22 * M) == {"failing report"}


@library.story
def fails_after_a_later_job_succeeded(s):
    jobs = [Job(0, took=20 * M, fails=True), Job(10 * M)]
    export(s, 0, 30 * M, CronJob("report", jobs, "0,10 0 * * *"))


def test_a_long_job_that_fails_after_a_shorter_one_succeeded_is_failing(cluster):
    w = cluster(fails_after_a_later_job_succeeded)
    assert w.scan(5 * M, 15 * M, 21 * M, 22 * M, 25 * M) == {"failing report"}
    assert w.issue("failing").details["failures_in_a_row"] == 1


@library.story
def run_by_hand(s):
    export(s, 0, 130 * M, CronJob("report", [Job(0), Job(80 * M + 15, by_hand=True)]))


def test_running_it_by_hand_clears_a_miss_until_the_next_due_time(cluster):
    w = cluster(run_by_hand)
    assert w.scan(70 * M) == {"missed report"}
    assert w.scan(82 * M, 120 * M) == set()
    assert w.scan(126 * M) == {"missed report"}


@library.story
def is_deleted(s):
    gone = CronJob("report", [Job(0)], deleted=70 * M, namespace="old")
    export(s, 0, 27 * HOUR, gone, WEEKLY, step=120)


def test_a_deleted_cronjob_leaves_the_schedule_and_its_namespace_is_not_silent(cluster):
    w = cluster(is_deleted)
    assert w.scan(69 * M, 76 * M) == {"missed report"}
    assert w.scan(81 * M, 90 * M) == set()
    assert HistoryEntry.objects.last().reason == "left_schedule"
    w.scan(26 * HOUR, 26 * HOUR + M, 26 * HOUR + 20 * M)
    assert (w.health(), w.blind(), len(w.history())) == ("retired", [], 2)


@library.story
def exporter_vanishes(s):
    job = CronJob("report", [Job(0, fails=True)], "0 0 * * 1")
    export(s, 0, 10 * M, job)
    export(s, 30 * HOUR, 31 * HOUR, job)


def test_a_vanished_exporter_is_silence_and_deletes_nothing(cluster):
    w = cluster(exporter_vanishes)
    assert w.scan(*range(5 * M, 25 * M, 2 * M), 29 * HOUR) == {"failing report", "service_silent"}
    assert Task.objects.values_list("unlisted_since", "retired_at").get() == (None, None)
    assert w.scan(30 * HOUR + M) == {"failing report"}


@library.story
def a_shard_vanishes(s):
    export(s, 0, 70 * M, CronJob("report", [Job(0)]))
    export(s, 0, 120 * M, WEEKLY, instance="two")


@library.story
def the_right_to_list_is_lost(s):
    export(s, 0, 120 * M, CronJob("report", [Job(0)], deleted=70 * M))


@pytest.mark.parametrize("story", [a_shard_vanishes, the_right_to_list_is_lost])
def test_cronjobs_that_vanish_with_part_of_the_exporter_are_unknown(cluster, story):
    w = cluster(story)
    assert w.scan(69 * M, 80 * M, 100 * M) == {"missed report"}
    assert w.blind() == ["Cannot judge report (shop): the series are gone."]


@library.story
def two_clusters(s):
    for name, jobs in [("eu", [Job(0, fails=True)]), ("us", [Job(0)])]:
        for replica in ("one", "two"):
            export(s, 0, 9 * M, CronJob("report", jobs), cluster=name, instance=replica)
    export(s, 0, 9 * M, CronJob("broken", schedule="nonsense"), cluster="eu")


def test_clusters_are_environments_and_replicas_count_once(cluster):
    w = cluster(two_clusters, environment_label="cluster")
    w.scan(5 * M)
    issue = Issue.objects.get()
    assert (issue.service.environment, issue.details["failures_in_a_row"]) == ("eu", 1)
    assert (Service.objects.count(), w.health("broken")) == (2, "unknown")


@library.story
def relabelled(s):
    for name, labels, value in CronJob("report", [Job(0, fails=True)]).series(M):
        moved = {"exported_namespace": labels["namespace"], "namespace": "monitoring"}
        s.history.add(name, labels | moved | {"story": s.name}, [(ORIGIN + M, value)])


def test_the_namespace_is_the_cronjobs_and_not_the_exporters(cluster):
    w = cluster(relabelled)
    assert (w.scan(2 * M), Service.objects.get().name) == ({"failing report"}, "shop")


@library.story
def quick_then_slow(s):
    jobs = [Job(0, took=2), Job(HOUR, took=10 * M), Job(80 * M, took=10 * M, by_hand=True)]
    export(s, 0, 100 * M, CronJob("report", jobs))


def test_min_duration_and_deadline_are_judged_on_jobs(cluster):
    Override.objects.create(task="report", thresholds={"min_duration": 60, "deadline": 5 * M})
    w = cluster(quick_then_slow)
    assert w.scan(2 * M, 64 * M) == {"too_short report"}
    assert w.issue("too_short").details["duration_seconds"] == 2
    assert w.scan(67 * M) == {"too_short report", "overrunning report"}
    assert (w.scan(72 * M, 88 * M), w.health()) == (set(), "ok")  # One made by hand is never due.
    assert w.result.queries == 3


def test_an_assertion_is_judged_on_the_duration_and_any_other_is_a_blind_spot(cluster):
    override = Override.objects.create(task="report", thresholds={"expect": ["duration > 1m"]})
    w = cluster(quick_then_slow)
    assert w.scan(2 * M, 64 * M) == {"unexpected report"}
    assert (w.scan(72 * M), w.history()) == (set(), ["opened unexpected", "resolved unexpected"])
    override.thresholds = {"expect": ["rows > 1"]}
    override.save()
    assert (w.scan(73 * M, 80 * M), w.health()) == (set(), "unknown")
    assert "expect is set, but nothing tells Truant its metrics" in w.blind()[0]


def test_a_job_far_shorter_than_those_of_earlier_days_is_unusual(cluster, client, admin_user):
    w = cluster(misses_an_hour)
    w.scan(30 * M)
    task = Task.objects.get(name="report")
    assert DailyMetric.objects.get().runs == 1
    add_polled_durations([(task.pk, ORIGIN - day * DAY, 1800) for day in range(1, 20)])
    assert w.scan(125 * M, 126 * M) == {"unusual report"}
    with time_machine.travel(moment(127 * M)):
        client.force_login(admin_user)
        assert "usually 30m (shaded) · last 20 days" in client.get(f"/tasks/{task.pk}/").text
        accept_level(task, moment(127 * M), TRUANT)
    assert w.scan(128 * M) == set()


@library.story
def erased_unseen(s):
    jobs = [Job(0, took=2, erased=5), Job(HOUR, took=2, fails=True, erased=HOUR + 5), Job(2 * HOUR)]
    export(s, 0, 130 * M, CronJob("report", jobs))


def test_a_job_that_was_erased_between_scrapes_without_a_success_is_not_ok(cluster):
    w = cluster(erased_unseen)
    assert (w.scan(30 * M), w.health()) == (set(), "ok")
    assert w.scan(62 * M, 68 * M) == set()
    assert "its last Job was erased" in w.blind()[0]
    assert (w.scan(122 * M), w.health()) == (set(), "ok")


@pytest.mark.parametrize("threshold", ["min_duration", "skip_threshold", "stalled_after"])
def test_a_threshold_that_the_series_cannot_serve_is_a_blind_spot(cluster, threshold):
    Override.objects.create(task="report", thresholds={threshold: 3})
    w = cluster(erased_unseen)
    assert (w.scan(10 * M, 15 * M), w.health()) == (set(), "unknown")
    assert f"{threshold} is set, but nothing tells Truant" in w.blind()[0]
