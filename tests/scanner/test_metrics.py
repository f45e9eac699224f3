"""Assertions and learned ranges, from reports to issues."""

from copy import deepcopy
from io import StringIO

import pytest
import time_machine
from django.core.management import CommandError, call_command

from issues.models import HistoryEntry, Issue
from notifications.digest.contents import build_digest
from notifications.digest.layout import digest_text
from scanner.levels import levels_stamp
from tests.support.fleet import HOURLY, Fleet
from tests.support.timeline import at
from truant.accounts.access import EVERYTHING
from truant.catalog.audit.entries import AuditEntry
from truant.db.leases import hold
from truant.judge.times import DAY, HOUR, as_datetime
from truant.runs.models import Attempt, DailyMetric
from truant.runs.retention.cleanup import remove_old_runs
from truant.runs.totals.counting import bring_up_to_date

TODAY = at("03-21 02:00")
USUAL = [850_000, 900_000, 940_000]
either_kind = pytest.mark.parametrize("kind", ["unexpected", "unusual"])


class Job(Fleet):
    def rows(self, hour, count, **fields):
        """A success this many hours after `TODAY`."""
        when = TODAY + hour * HOUR
        run_id = fields.pop(
            "run_id", f"{when}{fields.get('host', '')}{fields.get('partition', '')}"
        )
        self.send("succeeded", when, run_id, metrics={"rows": count}, **fields)

    def past(self, days=20, took=None, counts=USUAL, **labels):
        """A success on each day before `TODAY`, all reported at once."""
        events = []
        for day in range(days):
            began, seconds = TODAY - (days - day) * DAY, took(day) if took else 0
            run = {"task": "job", "run_id": f"{day} {labels}", **labels}
            events += [run | {"state": "started", "occurred_at": began}] * bool(took)
            ending = {"state": "succeeded", "occurred_at": began + seconds}
            events.append(run | ending | {"metrics": {"rows": counts[day % len(counts)]}})
        self.post(events, TODAY - HOUR)

    def watched_for(self, kind, **labels):
        if kind == "unexpected":
            self.override(expect=["rows >= 1000"])
        self.past(20 if kind == "unusual" else 1, **labels)

    def look(self, hour):
        return self.scan(TODAY + hour * HOUR + 60)


@pytest.fixture
def t(db):
    return Job()


def announced():
    return [e.reason or e.action for e in HistoryEntry.objects.filter(announce=True).order_by("id")]


def seen():
    return Issue.objects.get().explain(as_datetime(TODAY)).seen


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"metrics": {"rows": 3}}, "3 rows; expected rows >= 1000"),
        ({"metrics": {}}, "Reported no rows; expected rows >= 1000"),
        ({"items_failed": 10}, "failed_ratio was 0.1; expected failed_ratio < 0.01"),
        ({"took": 1500}, "Took 25 minutes; expected duration < 20m"),
    ],
)
def test_a_success_that_breaks_an_assertion_is_unexpected_until_a_good_one(t, fields, words):
    t.override(expect=["rows >= 1000", "failed_ratio < 0.01", "duration < 20m"])
    good = {"metrics": {"rows": 1000}, "items_processed": 90}
    t.run("01:00", **good | fields)
    assert (t.scan("01:30"), seen()) == (["unexpected"], words)
    t.run("02:00", "failed", **good)
    assert t.scan("02:30") == ["failing", "unexpected"]
    t.run("03:00", **good)
    assert (t.scan("03:30"), t.task().health) == ([], "ok")


def test_a_new_assertion_applies_to_the_last_success_and_removing_it_is_no_recovery(t):
    t.rows(0, 3)
    assert t.look(0) == []
    t.override(expect=["rows >= 1000"])
    assert t.look(1) == ["unexpected"]
    t.override()
    assert (t.look(2), announced()) == ([], ["opened", "threshold_changed"])


def test_a_metric_that_arrives_after_its_success_makes_up_for_it(t):
    t.override(expect=["rows >= 1000"])
    t.send("succeeded", "01:00")
    assert t.scan("01:01") == ["unexpected"]
    t.send("progress", "00:59", received="01:02", metrics={"rows": 5000})
    assert (t.scan("01:03"), announced()) == ([], ["opened", "recovered"])


@pytest.mark.parametrize("is_counted", [False, True])
def test_a_drop_is_unusual_for_as_long_as_it_lasts(t, is_counted):
    t.past()
    for day in range(4):
        t.rows(24 * day, 3)
        if is_counted:
            bring_up_to_date(TODAY + day * DAY)
        assert (t.look(24 * day), seen()) == (["unusual"], "3 rows; usually 850,000 to 940,000")
    t.send("succeeded", TODAY + 80 * HOUR, "no metric")
    assert t.look(80) == ["unusual"]
    t.rows(96, 880_000)
    assert (t.look(96), announced()) == ([], ["opened", "recovered"])
    assert DailyMetric.objects.filter(low_was_unusual=True).count() == 4 * is_counted


@pytest.mark.parametrize(("days", "expected"), [(8, []), (9, ["unusual"])])
def test_the_tenth_success_may_be_on_the_day_of_the_drop(t, days, expected):
    for days_ago in (14, 12, 11, 9, 7, 6, 4, 2, 1)[:days]:
        t.rows(-24 * days_ago, 900_000)
    t.rows(0, 910_000)
    assert t.look(0) == []
    for hour in (1, 25):
        t.rows(hour, 3)
        assert t.look(hour) == expected


def test_a_short_run_is_unusual_and_a_long_one_with_more_to_do_is_not(t):
    t.override(overrun_after=DAY)
    t.past(took=lambda day: 1800)
    t.run(TODAY, took=18_000, metrics={"rows": 9e6})
    assert t.look(6) == []
    t.run(TODAY + 7 * HOUR, took=180)
    assert (t.look(8), seen()) == (["unusual"], "Took 3 minutes; usually 30 minutes")


@pytest.mark.parametrize("fields", [{"scheduled": False}, {"partition": "new"}])
def test_a_run_by_hand_or_in_a_new_partition_may_be_of_any_size(t, fields):
    t.past()
    t.rows(0, 3, **fields)
    assert t.look(0) == []


def test_an_id_has_no_usual_size(t):
    for day, number in enumerate([*USUAL * 6, 3]):
        t.send("succeeded", TODAY + day * DAY, day, metrics={"batch_id": number})
    assert t.look(24 * 18) == []


def test_an_override_turns_learning_off(t):
    t.past()
    t.rows(0, 3)
    assert t.look(0) == ["unusual"]
    t.override(learn_ranges=False)
    t.rows(1, 3)
    assert (t.look(1), announced()) == ([], ["opened", "threshold_changed"])


def test_an_accepted_level_is_usual_from_then_on(t):
    t.past()
    with pytest.raises(CommandError, match="Nothing about this task is unusual"):
        call_command("accept", "job")
    t.rows(0, 90_000)
    assert t.look(0) == ["unusual"]
    with time_machine.travel(TODAY + HOUR):
        call_command("accept", "job", "--by", "ada", stdout=(out := StringIO()))
    assert out.getvalue() == "Accepted for job: rows at 90,000.\n"
    assert (t.look(1), Issue.objects.get().ending.note) == ([], "The new level was accepted by ada")
    assert AuditEntry.objects.count() == 1
    t.rows(24, 85_000)
    assert t.look(24) == []
    t.rows(48, 3)
    assert t.look(48) == ["unusual"]


@either_kind
@pytest.mark.parametrize("arrives_late", [False, True])
def test_a_bad_run_that_a_good_one_followed_unseen_is_told_once(t, kind, arrives_late):
    t.watched_for(kind)
    assert t.look(0) == []
    t.rows(2, 900_000)
    if arrives_late:
        t.look(2)
    for _ in range(2):
        t.rows(1, 3, received=TODAY + 3 * HOUR)
        assert t.look(3) == []
    (entry,) = HistoryEntry.objects.filter(announce=True)
    assert (entry.issue.kind, entry.in_hindsight, entry.issue.episode) == (kind, True, 1)
    assert "once (3 rows; " in entry.note
    assert entry.note.endswith("2 hours ago, and has recovered")


@either_kind
def test_one_partition_does_not_hide_another(t, kind):
    t.watched_for(kind, partition="eu")
    t.past(counts=[5000, 5100], partition="us")
    for hour, counts in enumerate([(9e5, 5000), (900, 5000), (900, 3), (9e5, 3), (9e5, 5000)]):
        for name, count in zip(("eu", "us"), counts, strict=True):
            t.rows(hour, count, partition=name)
            t.look(hour)
        assert t.look(hour) == [kind] * (min(counts) < 1000)
    assert announced() == ["opened", "worsened", "recovered"]


def test_hosts_of_different_sizes_each_have_their_own_range(t):
    daily = {"schedule": "0 2 * * *"}
    t.past(host="big", **daily)
    t.past(host="small", counts=[90_000], **daily)
    assert t.look(-1) == []
    bring_up_to_date(TODAY)
    for host in ("big", "small"):
        t.rows(0, 90_000, host=host, **daily)
    assert t.look(0) == ["unusual"]
    assert seen() == "90,000 rows on host big; usually 850,000 to 940,000"


def test_forgetting_the_host_that_broke_an_assertion_is_no_recovery(t):
    t.override(expect=["rows > 0"])
    t.each("ab", [1, 2], metrics={"rows": 1})
    t.run("03:00", host="b", metrics={"rows": 0}, **HOURLY)
    t.each("a", [3], metrics={"rows": 1})
    assert t.scan("03:06") == ["unexpected"]
    t.forget("b", "03:07")
    assert (t.scan("03:08"), announced()) == ([], ["opened", "lane_forgotten"])


def test_a_partition_that_never_runs_again_stops_counting(t):
    t.override(expect=["rows > 0"])
    t.rows(0, 0, partition="once")
    t.rows(1, 5)
    assert t.look(1) == ["unexpected"]
    assert (t.look(24 * 7), announced()) == ([], ["opened", "lapsed"])


@either_kind
def test_the_cleanup_neither_unlearns_a_range_nor_ends_a_problem(t, kind):
    def clean_up(hour):
        with hold("cleanup", limit=60) as lease:
            remove_old_runs(lease, as_datetime(TODAY + hour * HOUR))

    t.watched_for(kind)
    t.rows(0, 900_000)
    clean_up(24 * 40)
    assert Attempt.objects.count() == 1
    t.rows(24 * 40, 3)
    assert t.look(24 * 40) == [kind]
    t.send("failed", TODAY + 41 * DAY)
    clean_up(24 * 80)
    assert t.look(24 * 80) == ["failing", kind]


def test_a_run_like_the_one_before_reads_no_history(t, django_assert_max_num_queries):
    t.past()
    t.rows(0, 900_000)
    t.look(0)
    t.rows(1e-7, 910_000, run_id="next")
    with django_assert_max_num_queries(200) as captured:
        t.look(1)
    assert not [query for query in captured.captured_queries if "dailymetric" in query["sql"]]


def test_the_digest_warns_of_a_job_that_will_outgrow_its_limit(t):
    t.past(took=lambda day: 2000 + 50 * day)
    text = digest_text(build_digest(as_datetime(TODAY), access=EVERYTHING))
    assert "On course to run too long (1)" in text
    assert "It will outgrow its limit of 1 hour in about 12 days" in text
    t.override(overrun_after=4 * HOUR)
    assert build_digest(as_datetime(TODAY), access=EVERYTHING).outgrowing == ()


def test_the_pages_chart_the_range_and_one_click_accepts_a_level(t, client, admin_user):
    t.past()
    t.rows(0, 3)
    t.look(0)
    issue = Issue.objects.get()
    with time_machine.travel(TODAY + HOUR):
        client.force_login(admin_user)
        page = client.get(f"/tasks/{issue.task_id}/?period=30d").text
        assert "Latest 3 · usually 850,000 to 940,000 (shaded) · last 21 runs, 1 unusual" in page
        button = f'value="{levels_stamp(issue)}">Accept the new level'
        assert button in client.get(f"/issues/{issue.pk}/").text
        seen_earlier = Issue(details=deepcopy(issue.details))
        seen_earlier.details["runs"][0]["metrics"]["rows"] = 500_000
        for seen, answer in [
            (seen_earlier, "no level was accepted"),
            (issue, "Accepted rows at 3"),
        ]:
            form = {"shown": levels_stamp(seen)}
            assert answer in client.post(f"/issues/{issue.pk}/accept/", form, follow=True).text
    assert t.look(1) == []
