import pytest

from issues import ledger
from issues.events import Triage
from issues.models import Action, Issue
from tests.scanner.sources.gauges.stories import Library, moment
from tests.support.scheduler import DAY, FAILED, FAILED_IN_BACKGROUND, HOUR, MINUTE
from truant.catalog.models import Defaults, Override, Task

library = Library()
M = MINUTE
# Watching all along and looking once at the end must give the same count.
BOTH_WAYS = pytest.mark.parametrize("step", [30, None], ids=["all along", "first sight"])


def failures(w, end, step):
    w.scan(*(range(M, end, step) if step else []), end)
    issue = Issue.objects.filter(kind="failing", status="open").first()
    return issue.details["failures_in_a_row"] if issue else 0


def play(app, outcomes, end=20 * M):
    """A run each two minutes, of a task that is due once a day."""
    app.tick(0, end, report=DAY)
    for number, outcome in enumerate(outcomes):
        app.run("report", number * 2 * M + 15, outcome=outcome)


@library.story
def fails_recovers_and_fails(s):
    play(s.app, ["succeeded", "failed", "failed", "failed", "succeeded", "failed"])
    s.scrape(0, 20 * M)
    s.scrape(0, 20 * M, host="shares the store", phase=25)


def test_a_failure_stops_counting_at_the_last_sample_of_a_silent_service(watch):
    w = watch(fails_recovers_and_fails)
    w.scan(19 * M, 21 * M, 30 * M, 40 * M)
    assert w.issue("failing").explain(moment(40 * M)).seen == (
        "Failed once; had not succeeded for 11 minutes. "
        "That was 20 minutes ago, when Truant could last see it"
    )


def test_failing_opens_recovers_and_returns(watch):
    w = watch(fails_recovers_and_fails)
    assert w.scan(M, 3 * M, 5 * M, 7 * M) == {"failing report"}
    assert w.issue("failing").explain(moment(7 * M)).seen == (
        "Failed 3 times in a row; last succeeded 6 minutes ago"
    )
    assert w.scan(9 * M) == set()
    assert w.scan(11 * M) == {"failing report"}
    assert w.history() == ["opened failing", "resolved failing", "reopened failing"]


@pytest.mark.parametrize("step", [10, 30, None])
def test_hosts_on_a_shared_store_count_once(watch, step):
    assert failures(watch(fails_recovers_and_fails), 7 * M, step) == 3


def test_the_threshold_is_failures_in_a_row(watch):
    Override.objects.create(task="report", thresholds={"failure_threshold": 3})
    w = watch(fails_recovers_and_fails)
    assert w.scan(3 * M, 5 * M) == set()
    assert w.scan(7 * M) == {"failing report"}


def test_only_a_new_failure_reopens_what_a_person_resolved(watch):
    w = watch(fails_recovers_and_fails)
    w.scan(M, 2 * M + 26)
    resolve = Triage(Action.RESOLVED, "oncall")
    ledger.triage({w.issue("failing").pk: None}, resolve, moment(2 * M + 30))
    assert w.scan(2 * M + 45, 4 * M) == set()  # The other host is scraped, with the same failure.
    assert w.scan(5 * M) == {"failing report"}
    assert w.issue("failing").episode == 1  # No success has broken the stretch.


@library.story
def counter_resets(s):
    s.app.write(FAILED, "report", 0, 7)
    play(s.app, ["succeeded"])
    s.app.write(FAILED, "report", 3 * M, 0)
    s.app.run("report", 5 * M, outcome="failed")
    s.scrape(0, 20 * M)


@library.story
def born_at_one(s):
    play(s.app, ["succeeded", "failed in background"])
    s.scrape(0, 20 * M)


@library.story
def born_at_one_again(s):
    play(s.app, ["succeeded", "failed in background"])
    s.app.write(FAILED_IN_BACKGROUND, "report", 4 * M, None)
    s.app.run("report", 7 * M, outcome="failed in background")
    s.scrape(0, 20 * M)


@library.story
def both_counters(s):
    play(s.app, ["succeeded", "failed in background", "failed"])
    s.scrape(0, 20 * M)


@library.story
def new_host_with_old_counts(s):
    play(s.app, ["failed", "failed in background", "succeeded"])
    s.scrape(0, 20 * M)
    s.scrape(7 * M, 20 * M, host="new")


@library.story
def failure_then_success_between_scrapes(s):
    play(s.app, ["succeeded"])
    s.app.run("report", 3 * M + 12, outcome="failed")
    s.app.run("report", 3 * M + 25)
    s.scrape(0, 20 * M)


@library.story
def success_then_failure_between_scrapes(s):
    play(s.app, ["succeeded"])
    s.app.run("report", 3 * M + 12)
    s.app.run("report", 3 * M + 25, outcome="failed")
    s.scrape(0, 20 * M)


@library.story
def failure_success_and_skip_between_scrapes(s):
    play(s.app, ["succeeded"])
    s.app.run("report", 3 * M + 12, outcome="failed")
    s.app.run("report", 3 * M + 25)
    s.app.skip("report", 3 * M + 35)
    s.scrape(0, 20 * M)


@library.story
def only_the_counter_shows_a_run(s):
    play(s.app, [])
    s.app.write(FAILED, "report", 3 * M, 1)
    s.scrape(0, 20 * M)


@library.story
def never_succeeded(s):
    play(s.app, ["failed", "failed"])
    s.scrape(0, 20 * M, phase=5)


@library.story
def fails_while_unscraped(s):
    play(s.app, ["succeeded", "failed", "failed"])
    s.scrape(0, M)
    s.scrape(9 * M, 20 * M)


@library.story
def succeeded_on_a_host_that_left(s):
    play(s.app, ["succeeded", "failed"])
    s.scrape(0, 20 * M)
    other = s.another_app()
    other.tick(0, 5 * M, report=DAY)
    other.run("report", 4 * M)
    s.scrape(0, 5 * M, host="left", app=other)


@library.story
def failed_on_a_host_that_left(s):
    play(s.app, ["succeeded"])
    s.scrape(0, 20 * M)
    other = s.another_app()
    other.tick(0, 5 * M, report=DAY)
    other.run("report", 4 * M, outcome="failed")
    s.scrape(0, 5 * M, host="left", app=other)


@BOTH_WAYS
@pytest.mark.parametrize(
    ("story", "count"),
    [
        (counter_resets, 1),
        (born_at_one, 1),
        (born_at_one_again, 2),
        (both_counters, 2),
        (new_host_with_old_counts, 0),
        (failure_then_success_between_scrapes, 0),
        (success_then_failure_between_scrapes, 1),
        (failure_success_and_skip_between_scrapes, 0),
        (only_the_counter_shows_a_run, 1),
        (never_succeeded, 2),
        (fails_while_unscraped, 2),
        (succeeded_on_a_host_that_left, 0),
        (failed_on_a_host_that_left, 1),
    ],
)
def test_the_count_is_exact(watch, story, count, step):
    assert failures(watch(story), 12 * M, step) == count


@library.story
def failed_at_two(s):
    s.app.tick(0, 10 * HOUR, report=(DAY, 2 * HOUR))
    s.app.run("report", 15)
    s.app.run("report", 2 * HOUR + 2, outcome="failed")
    s.scrape(0, 10 * HOUR, step=60)


def test_a_failure_at_two_is_found_by_a_truant_first_started_at_nine(watch):
    assert watch(failed_at_two).scan(9 * HOUR) == {"failing report"}


def test_failures_once_counted_outlive_the_lookback(watch):
    Defaults.objects.create(thresholds={"streak_lookback": HOUR})
    assert watch(failed_at_two).scan(2 * HOUR + M, 9 * HOUR) == {"failing report"}


def test_a_failure_from_before_the_lookback_is_found_and_dated_at_its_start(watch):
    Defaults.objects.create(thresholds={"streak_lookback": HOUR})
    w = watch(failed_at_two)
    assert w.scan(9 * HOUR) == {"failing report"}
    assert w.issue("failing").since == moment(2 * HOUR + 2)


LONG_NAMES = [f"{number:02} {'x' * 490}" for number in range(60)]


@library.story
def many_fail(s):
    s.app.tick(0, 12 * M, **dict.fromkeys([*LONG_NAMES, *map(str, range(70))], DAY))
    for name in LONG_NAMES:
        s.app.run(name, 15)
        for at in range(2 * M, 12 * M, M):
            s.app.run(name, at, outcome="failed")
    s.scrape(0, 12 * M)


def test_tasks_left_over_are_unknown_and_go_first_in_the_next_pass(watch):
    Defaults.objects.create(thresholds={"max_failure_probes": 1})
    w = watch(many_fail)
    first = len(w.scan(M, 3 * M))
    assert 1 < first < 30
    assert Task.objects.filter(health="unknown").count() == 60 - first
    assert len(w.scan(4 * M)) == 2 * first
    assert len(w.scan(5 * M)) == 60


@library.story
def hangs(s):
    s.app.tick(0, 150 * M, report=DAY)
    s.app.run("report", 2, took=70 * M)
    s.app.run("report", 80 * M, outcome=None)
    s.scrape(0, 150 * M)


def test_overrunning_opens_recovers_and_returns(watch):
    w = watch(hangs)
    assert w.scan(M, 60 * M) == set()
    assert w.scan(61 * M) == {"overrunning report"}
    assert w.scan(71 * M, 139 * M) == set()
    assert w.scan(141 * M) == {"overrunning report"}
    assert (w.issue("overrunning").episode, w.issue("overrunning").since) == (2, moment(80 * M))


@library.story
def hangs_then_fails(s):
    s.app.tick(0, 90 * M, report=DAY)
    s.app.run("report", 2, took=70 * M, outcome="failed")
    s.scrape(0, 90 * M)


def test_an_overrun_that_ends_in_failure_is_over_and_failing(watch):
    assert watch(hangs_then_fails).scan(65 * M, 71 * M) == {"failing report"}


@library.story
def hangs_on_a_host_out_of_sight(s):
    s.app.tick(0, 100 * M, report=DAY)
    s.app.run("report", 2)
    s.scrape(0, 100 * M)
    other = s.another_app()
    other.run("report", M, outcome=None)
    s.scrape(0, 65 * M, host="hung", app=other)
    s.scrape(75 * M, 100 * M, host="hung", app=other)


def test_an_overrun_does_not_recover_because_its_host_cannot_be_scraped(watch):
    w = watch(hangs_on_a_host_out_of_sight)
    w.scan(64 * M, 72 * M, 74 * M, 76 * M)
    assert w.history() == ["opened overrunning"]
