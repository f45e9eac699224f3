"""The report-only kinds: each holds, says so in words, and has details that stand still."""

import pytest

from truant.judge.clocks.outages import Gap, Outages
from truant.judge.evidence import Phrases
from truant.judge.facts import TaskFacts
from truant.judge.kinds import Kind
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
from truant.judge.verdicts import State

NOW = 1_800_000_000
LIMITS = Thresholds(
    stalled_after=60, min_duration=1800, no_work_threshold=2, require_completion=True
)
GAP = Gap(NOW - 7300, NOW - 7100)
LOST = "Truant was down meanwhile, so the report may have been lost"


@pytest.mark.parametrize(
    ("kind", "facts", "seen"),
    [
        (
            Kind.NO_WORK,
            RunFacts(empty_runs=(EmptyRuns(2, NOW - 7200, NOW - 60),)),
            "Processed no items 2 times in a row; last processed any 2 hours ago",
        ),
        (
            Kind.STALLED,
            RunFacts(
                progress=(AwaitedReport(NOW - 120, "r"), AwaitedReport(NOW - 900, "s", unseen=True))
            ),
            "Still running, with no progress for 2 minutes",
        ),
        (
            Kind.TOO_SHORT,
            RunFacts(last_success=Success(NOW, 900, "r")),
            "Succeeded in only 15 minutes; expected at least 30 minutes",
        ),
        (
            Kind.UNCONFIRMED,
            RunFacts(unconfirmed=(AwaitedReport(NOW - 600, "r"),)),
            "Reported success 10 minutes ago, and there is no completion record",
        ),
        (
            Kind.UNVERIFIED,
            RunFacts(unverified=(Unverified(GAP, NOW - 7200),)),
            f"Due 2 hours ago and has not reported; {LOST}",
        ),
        (
            Kind.UNVERIFIED,
            RunFacts(unverified=(Unverified(GAP, NOW - 7400, "r"),)),
            f"Started 2 hours ago and has not reported an end; {LOST}",
        ),
        (
            Kind.QUEUE_BACKLOG,
            RunFacts(queue=QueueFacts(NOW, oldest_pending_seconds=600)),
            "The oldest pending job has waited 10 minutes; allowed 5 minutes",
        ),
        (
            Kind.QUEUE_FAILING,
            RunFacts(queue=QueueFacts(NOW, failed_total=4, failed_grew_at=NOW - 120)),
            "The count of failed jobs grew 2 minutes ago, and is 4",
        ),
    ],
)
def test_a_kind_holds_alone_and_is_put_in_words(kind, facts, seen):
    verdicts = judge_task(TaskFacts(NOW, runs=facts), LIMITS)
    assert [k for k, verdict in verdicts.items() if verdict.state is not State.CLEAR] == [kind]
    assert kind.evidence.from_details(verdicts[kind].details).explain(Phrases(NOW)).seen == seen
    assert judge_task(TaskFacts(NOW + 30, runs=facts), LIMITS) == verdicts


@pytest.mark.parametrize("kind", Kind)
def test_every_kind_has_a_rule_wording_a_preview_and_advice(kind):
    assert not kind.evidence.__abstractmethods__
    assert kind.evidence.advice


@pytest.mark.parametrize(
    ("start", "end", "gap"),
    [(0, 10, None), (0, 11, Gap(10, 20)), (12, 13, Gap(10, 20)), (20, 30, None), (41, 50, None)],
)
def test_a_gap_counts_only_where_it_overlaps(start, end, gap):
    assert Outages(99, (Gap(10, 20), Gap(30, 40))).during(start, end) == gap
