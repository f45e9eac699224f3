"""Each kind's `details` are in stored issues and in the API, so their keys must not change."""

import pytest

from truant.judge.clocks.outages import Gap
from truant.judge.facts import Running, ServiceFacts, Streak, TaskFacts
from truant.judge.rules import judge_service, judge_task
from truant.judge.run_facts import (
    AwaitedReport,
    EmptyRuns,
    QueueFacts,
    RunFacts,
    Success,
    Unverified,
)
from truant.judge.thresholds import Thresholds

NOW, THEN, TEXT = 14_400, 3600, "1970-01-01T01:00:00Z"
LIMITS = Thresholds(stalled_after=60, min_duration=9, no_work_threshold=2, require_completion=True)
AWAITED = (AwaitedReport(THEN, "r"),)
LOST = (Unverified(Gap(THEN, NOW), THEN),)
RUNS = RunFacts(LOST, AWAITED, AWAITED, Success(THEN, 1.23456, "r"), (EmptyRuns(2, None, THEN),))
STREAK = Streak(3, latest=THEN)
JOB = TaskFacts(NOW, due=THEN, running=(Running(THEN),), failures=STREAK, skips=STREAK, runs=RUNS)
QUEUE = TaskFacts(THEN, runs=RunFacts(queue=QueueFacts(THEN, 900, None, 4, THEN)))
SERVICE = ServiceFacts(THEN * 2, last_tick=THEN, silent_for=900)
STORED = {
    "scheduler_stopped": {"last_tick": TEXT, "allowed_seconds": 180},
    "service_silent": {"last_seen": "1970-01-01T02:00:00Z", "allowed_seconds": 300},
    "missed": {"due_at": TEXT, "last_start": None, "allowed_seconds": 300},
    "overrunning": {"started_at": TEXT, "allowed_seconds": 3600},
    "failing": {"failures_in_a_row": 3, "last_failure": TEXT, "last_success": None, "threshold": 1},
    "skipping": {"skips_in_a_row": 3, "last_start": None, "threshold": 3},
    "no_work": {"empty_runs_in_a_row": 2, "threshold": 2, "last_work": None},
    "stalled": {"last_progress": TEXT, "allowed_seconds": 60, "run_id": "r"},
    "too_short": {"duration_seconds": 1.235, "min_seconds": 9, "succeeded_at": TEXT, "run_id": "r"},
    "unconfirmed": {"succeeded_at": TEXT, "allowed_seconds": 300, "run_id": "r"},
    "unverified": {"due_at": TEXT, "gap_start": TEXT},
    "queue_backlog": {"oldest_pending_seconds": 900, "depth": None, "allowed_seconds": 300},
    "queue_failing": {"failed_total": 4, "grew_at": TEXT, "window_seconds": 900},
}


@pytest.mark.parametrize("kind", STORED)
def test_evidence_is_stored_under_its_released_keys(kind):
    verdicts = judge_task(QUEUE, LIMITS) | judge_task(JOB, LIMITS) | judge_service(SERVICE, LIMITS)
    assert verdicts[kind].details == STORED[kind]
