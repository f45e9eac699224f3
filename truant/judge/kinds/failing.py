"""A task's latest runs have failed."""

from collections.abc import Sequence

from truant.judge.endings import RECOVERED, Ending, Reason, end_in_lanes
from truant.judge.evidence import (
    Case,
    Explanation,
    IssueEvidence,
    Moment,
    Phrases,
    Proposal,
    RunReference,
)
from truant.judge.facts import UNSEEN, Place, TaskFacts
from truant.judge.lanes import place_in_words, place_of, places_in_words
from truant.judge.times import DAY
from truant.judge.verdicts import CLEAR, UNKNOWN, Verdict


class Evidence(IssueEvidence, reads=TaskFacts):
    failures_in_a_row: int
    last_failure: Moment | None
    last_success: Moment | None
    threshold: int
    run_id: str = ""
    partition: str = ""
    error: str = ""
    host: str = ""
    lanes: Sequence[Place] = ()
    """Every lane that is failing. The other fields are about the one that failed last."""
    schedule: str = ""
    with_misses: bool = False
    """The failures reach the threshold only together with misses or overruns."""

    also_depends_on = ("max_attempts", "overrun_after", "streak_lookback", "count_misses")
    finding = "It started and failed."
    resolved_until = "it fails again"
    repeats_reopen = True
    advice = (
        "Read the error of the last run, fix the cause, and run it by hand. "
        "One success clears this."
    )

    @classmethod
    def judge(cls, case: Case[TaskFacts]) -> Verdict:
        streak, threshold = case.facts.failures, case.limits.failure_threshold
        if streak is UNSEEN:
            return UNKNOWN
        with_misses, tolerated = streak.count < threshold, case.facts.tolerated_until
        if with_misses and not (streak.count and tolerated and case.passed(tolerated)):
            return CLEAR
        last_run = (streak.run_id, streak.partition, streak.error, streak.host)
        where = ([*streak.places], streak.schedule)
        evidence = cls(streak.count, streak.latest, streak.after, threshold, *last_run, *where)
        evidence.with_misses = with_misses
        return evidence.holds(streak.first, streak.after or 0, streak.latest, streak.occurrences)

    def ending(self, facts: TaskFacts, anchor: float) -> Ending | None:
        if facts.lanes and (ending := end_in_lanes(facts.lanes.failing)):
            return ending
        if facts.failures is not UNSEEN and self.partition in facts.failures.gone_partitions:
            note = f"The partition {self.partition} never succeeded again, and has stopped running"
            return Ending(Reason.LANE_FORGOTTEN, note)
        # The task's last success may be another lane's, so first see what became of the failure.
        ended = facts.runs.ended if facts.runs else ()
        was_skipped = any(run.skipped and run.run_id == self.run_id for run in ended)
        still_counts = facts.failures is not UNSEEN and facts.failures.run_id == self.run_id
        if self.run_id and (was_skipped or (still_counts and self.lanes)):
            return None
        return RECOVERED if (facts.last_success or 0) > anchor else None

    def ended_at(self, last_start: float | None, last_success: float | None) -> float | None:
        return last_success

    def run(self, as_of: float) -> RunReference:
        failed = self.last_failure or as_of
        # Metrics name no run, but the job may have reported the same failure.
        since = max(self.last_success or 0, failed - DAY)
        lane = (self.host, self.partition)
        return RunReference(
            failed, self.run_id, "failed", since, *lane, last_success=self.last_success
        )

    def explain(self, say: Phrases) -> Explanation:
        limit, last = self.threshold, say.last("succeeded", self.last_success)
        expected = "Each run succeeds" if limit == 1 else f"Fewer than {limit} runs in a row fail"
        expected += ", overrun or are missed" * self.with_misses
        place = place_of(self.host, self.partition, self.schedule)
        seen = f"Failed {say.times(self.failures_in_a_row)} {place_in_words(place)}".rstrip()
        others = places_in_words([lane for lane in self.lanes if lane != place])
        return Explanation(expected, f"{seen}; {last}{others and f'. Also failed {others}'}")

    def holds_under(self, new: Proposal) -> bool:
        if self.with_misses and new.limits.count_misses:
            return new.limits.failure_threshold <= self.threshold
        return self.failures_in_a_row >= new.limits.failure_threshold
