"""`failure_issue_threshold` counts misses, time-outs and errors together, as it does in Sentry."""

import pytest

from tests.support.timeline import Timeline, at
from tests.truant.runs.sentry.test_check_ins import crontab, send
from truant.catalog.models import Override
from truant.judge.clocks.outages import Gap, Outages
from truant.judge.schedules.expectation import Expectation
from truant.judge.schedules.schedule import parse_schedule
from truant.judge.thresholds import Thresholds
from truant.judge.times import HOUR
from truant.judge.tolerance import Tolerance

LIMITS = {"checkin_margin": 5, "max_runtime": 10, "failure_issue_threshold": 3}
HOURLY = {
    "crontab": crontab("0 * * * *", **LIMITS),
    "interval": {"schedule": {"type": "interval", "value": 1, "unit": "hour"}, **LIMITS},
}
# The minute and status of each check-in of an hour's run.
HOURS = {
    "ok": [(0, "in_progress"), (1, "ok")],
    "error": [(0, "in_progress"), (1, "error")],
    "slow": [(0, "in_progress"), (20, "ok")],
    "hang": [(0, "in_progress")],
    "miss": [],
}


@pytest.fixture
def t(db):
    return Timeline()


def play(t, story, config):
    """Returns when the first issues opened, and their kinds."""
    for hour, name in enumerate(story.split(), 1):
        for minute in (0, 1, 6, 11, 20):
            when = at(f"{hour:02}:{minute:02}")
            for status in (status for sent, status in HOURS[name] if sent == minute):
                send(status, when, check_in_id=f"{hour:032}", monitor_config=config)
            if minute in (1, 6, 11) and (issues := t.scan(when + 1)):
                return f"{hour}:{minute:02} {' '.join(issues)}"
    return None


@pytest.mark.parametrize(
    ("schedule", "story", "first_issue"),
    [
        ("crontab", "ok miss miss miss", "4:06 missed"),
        ("interval", "ok miss miss miss", "4:06 missed"),
        ("crontab", "ok miss miss ok miss error ok hang miss ok", None),
        ("crontab", "ok error miss error", "4:01 failing"),
        ("interval", "ok miss miss error", "4:01 failing"),
        ("crontab", "ok error error miss", "4:06 failing missed"),
        ("crontab", "ok miss miss hang", "4:11 overrunning"),
        ("crontab", "ok slow slow slow", "4:11 overrunning"),
        ("crontab", "error error error", "3:01 failing"),
    ],
)
def test_the_third_in_a_row_opens_an_issue(t, schedule, story, first_issue):
    assert play(t, story, HOURLY[schedule]) == first_issue


def test_the_task_is_judged_again_at_the_last_miss_and_a_success_ends_it(t):
    send("ok", "01:00", monitor_config=HOURLY["crontab"])
    assert t.scan("01:30") == []
    assert t.task().judge_at == at("02:05")
    assert t.scan("02:06") == []
    assert t.task().judge_at == at("04:05")
    assert t.scan("04:06") == ["missed"]
    send("ok", "05:00", check_in_id="b" * 32)
    assert t.scan("05:01") == []


def test_an_override_can_have_the_first_miss_count_again(t):
    assert play(t, "ok miss", HOURLY["crontab"]) is None
    t.override(count_misses=False)
    assert t.scan("02:30") == ["missed"]


def test_due_times_in_an_outage_do_not_count():
    expectation = Expectation(parse_schedule("0 * * * *", "UTC", "cron", None), 0, None, 300, False)
    outages = Outages(9 * HOUR, (Gap(2.5 * HOUR, 6.5 * HOUR),))
    tolerance = Tolerance(Thresholds(failure_threshold=3), expectation, outages)
    assert tolerance.ends_at([], owed=2 * HOUR) == 8 * HOUR + 300


def test_an_expected_host_that_stops_counts_its_own_misses(t):
    Override.objects.create(task="job", hosts=["a", "b"])
    for hour, hosts in enumerate(["ab", "a", "a", "a"], 1):
        for host in hosts:
            fields = {"check_in_id": f"{host}{hour}", "monitor_config": HOURLY["crontab"]}
            send("ok", f"{hour:02}:00", server_name=host, **fields)
        assert t.scan(f"{hour:02}:06") == ["missed"] * (hour == 4)
