from dataclasses import replace
from datetime import datetime

import pytest

from truant.judge.allowance import suggest_allowance
from truant.judge.diagnosis import IssueContext, TaskContext, diagnose, find_patterns
from truant.judge.kinds import Kind
from truant.judge.past_runs import PastRun
from truant.judge.schedules.schedule import parse_schedule
from truant.judge.thresholds import Thresholds

HOUR, DAY = 3600, 86_400
NOW = datetime.fromisoformat("2027-06-10T14:06Z").timestamp()
TEN_UTC = NOW - 4 * HOUR - 360
NEW_YORK = parse_schedule("0 10 * * *", "America/New_York")
DETAILS = {"due_at": "2027-06-10T14:00:00Z", "last_start": None, "allowed_seconds": 300}
GAUGED = TaskContext("mail", from_gauges=True)
MISSED = IssueContext(Kind.MISSED, DETAILS, NOW, Thresholds(), GAUGED, last_tick=NOW - 20)


CRON_JOB = TaskContext("mail", schedule=NEW_YORK)


@pytest.mark.parametrize(
    ("changes", "answers", "words"),
    [
        ({}, "problem ok ok ok", "It did not start"),
        ({"service_fault": Kind.SCHEDULER_STOPPED}, "problem unknown ok", "scheduler has stopped"),
        ({"service_fault": Kind.SERVICE_SILENT}, "problem unknown ok", "being scraped"),
        ({"stale": True}, "problem unknown unknown ok", "It did not start"),
        ({"last_tick": NOW - HOUR}, "problem unknown unknown ok", "It did not start"),
        ({"unseen_because": "it is dark"}, "unknown ok ok ok", "still holds: it is dark"),
        ({"is_over": True}, "ok", "is over"),
        ({"task": None, "kind": Kind.SCHEDULER_STOPPED}, "problem", "Start the scheduler"),
        ({"kind": Kind.FAILING}, "problem", "It started and failed"),
        ({"kind": Kind.OVERRUNNING, "last_tick": None}, "problem", "has not ended"),
        (
            {"task": replace(GAUGED, unlisted_since=NOW - HOUR, newcomers=["backup", "send-mail"])},
            "problem ok ok",
            'renamed to "send-mail"',
        ),
        ({"task": CRON_JOB, "last_tick": None}, "problem ok", "retire the task"),
        (
            {"task": replace(CRON_JOB, runs=[PastRun(TEN_UTC, "succeeded")])},
            "problem ok",
            "a steady 4 hours early. It was due on 10 Jun at 10:00 America/New_York",
        ),
        (
            {"task": replace(GAUGED, runs=[PastRun(NOW - DAY, "running")])},
            "problem ok ok ok",
            "may hold a lock",
        ),
    ],
)
def test_the_answer_comes_first_and_then_only_the_questions_that_apply(changes, answers, words):
    found = diagnose(replace(MISSED, **changes))
    assert " ".join(step.answer for step in (found.answer, *found.checks)) == answers
    assert words in f"{found.answer.finding} {found.answer.advice}"
    assert found.answer.advice or found.answer.answer == "ok"


def test_only_a_missed_job_with_no_heartbeat_is_told_to_add_one():
    bare = replace(MISSED, task=CRON_JOB, last_tick=None)
    others = (replace(bare, kind=Kind.FAILING), replace(bare, last_tick=NOW), MISSED)
    assert "--scheduler" in diagnose(bare).tip
    assert not any(diagnose(issue).tip for issue in others)
    assert "no fresh view" in diagnose(replace(MISSED, stale=True)).checks[0].finding


@pytest.mark.parametrize(
    ("schedule", "starts", "title"),
    [
        (NEW_YORK, [2, 40 - DAY, -2 * DAY], "It runs a steady 4 hours early"),
        (NEW_YORK, [5 * HOUR - DAY, 5 * HOUR - 2 * DAY], "It runs a steady 1 hour late"),
        (parse_schedule("0 10 * * *", "Asia/Kolkata"), [0], "It runs a steady 5.5 hours late"),
        (
            parse_schedule("0 10 * * *", "Pacific/Auckland"),
            [0, -DAY],
            "It runs a steady 12 hours late",
        ),
        (NEW_YORK, [4 * HOUR, 4 * HOUR - DAY], None),
        (NEW_YORK, [4 * HOUR, -DAY, -2 * DAY], None),
        (NEW_YORK, [0, 2 * HOUR - DAY], None),
        (NEW_YORK, [HOUR], None),
        (NEW_YORK, [5 * HOUR + 60, 5 * HOUR + 30, 5 * HOUR], None),
        (parse_schedule("0 * * * *", "America/New_York"), [0, -HOUR], None),
        (parse_schedule("0 * * * *"), [1800, -1800], None),
        (parse_schedule(every=DAY), [0, -DAY], None),
    ],
)
def test_only_a_steady_offset_is_pointed_out(schedule, starts, title):
    runs = [PastRun(TEN_UTC + start, "succeeded") for start in starts]
    found = find_patterns(TaskContext("mail", schedule=schedule, runs=runs), NOW)
    assert [pattern.title for pattern in found] == ([title] if title else [])


@pytest.mark.parametrize(
    ("durations", "title"),
    [
        ([700, 650, 300], "It has outgrown its interval"),
        ([560, 570, 550], "It has nearly outgrown its interval"),
        ([5000, 60, 60], None),
        ([], None),
    ],
)
def test_one_slow_run_has_not_outgrown_its_interval(durations, title):
    runs = [PastRun(NOW, "running"), *(PastRun(NOW, "succeeded", took) for took in durations)]
    found = find_patterns(replace(GAUGED, interval=600, runs=runs), NOW)
    assert [pattern.title for pattern in found] == ([title] if title else [])


@pytest.mark.parametrize(
    ("allowed", "past", "present", "suggested"),
    [
        (HOUR, [], 3700, 2 * HOUR),
        (HOUR, [9000, 60], 2 * HOUR, 4 * HOUR),
        (HOUR, [600], 3 * DAY, 5400),
        (300, [20], 360, 600),
    ],
)
def test_a_suggestion_leaves_room_but_not_for_a_hang(allowed, past, present, suggested):
    assert suggest_allowance(allowed, past, present) == suggested
