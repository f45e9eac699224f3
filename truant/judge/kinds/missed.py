"""A task was due and has not started."""

from collections.abc import Sequence

from truant.judge.endings import Ending, end_in_lanes, run_after
from truant.judge.evidence import (
    Case,
    Explanation,
    IssueEvidence,
    Moment,
    Phrases,
    Proposal,
    RunReference,
)
from truant.judge.facts import UNSEEN, OwedRun, Place, TaskFacts
from truant.judge.lanes import place_in_words, places_in_words
from truant.judge.verdicts import CLEAR, LEFT_SCHEDULE, UNKNOWN, Verdict


class Evidence(IssueEvidence, reads=TaskFacts):
    due_at: Moment
    last_start: Moment | None
    allowed_seconds: float
    lanes: Sequence[Place] = ()
    """The expected lanes that have not run. The other fields are about the first."""
    last_lane_start: Moment | None = None
    """Of several, when the one that became late last had last started."""

    is_excused_by_outages = True
    threshold_to_raise = "missed_after"
    finding = "It did not start."
    possible_causes = ("removal", "scheduler", "lock")
    also_depends_on = ("early_by", "missed_after", "failure_threshold", "count_misses")
    resolved_until = "the task has run"
    advice = (
        "Read the scheduler's log around the due time, then run the command by hand as "
        "the scheduler's user: PATH and permissions often differ there."
    )

    @classmethod
    def judge(cls, case: Case[TaskFacts]) -> Verdict:
        facts, back_since = case.facts, case.scheduler_back_since
        if facts.unlisted_since is not None and not case.scheduler_stopped:
            return LEFT_SCHEDULE
        # A stopped scheduler is one issue of the service, instead of one for each of its tasks.
        if case.scheduler_stopped:
            return UNKNOWN
        lanes, due = facts.lanes, facts.due
        allowed = facts.allowance or case.limits.missed_after
        tolerated = facts.tolerated_until or 0
        if lanes and (late := [one for one in lanes.owed if case.passed(one.due + one.allowance)]):
            verdict = cls._of_lanes(late)
        elif due is not None and due is not UNSEEN and case.passed(max(due + allowed, tolerated)):
            verdict = cls(due, facts.last_start, allowed).holds(due, anchor=facts.last_start or 0)
        elif due is UNSEEN or (lanes and lanes.unseen):
            return UNKNOWN
        else:
            return CLEAR
        if back_since is not None and not case.passed(back_since + case.limits.missed_after):
            return UNKNOWN  # The scheduler has only just come back, and may still catch up.
        return verdict

    @classmethod
    def _of_lanes(cls, late: list[OwedRun]) -> Verdict:
        late.sort(key=lambda owed: owed.due)
        first, places = late[0], [owed.place for owed in late]
        starts = {place_in_words(owed.place): owed.last_start or 0 for owed in late}
        evidence = cls(first.due, first.last_start, first.allowance, places)
        evidence.last_lane_start = late[-1].last_start if len(late) > 1 else None
        return evidence.holds(since=first.due, anchor=max(starts.values()), occurrences=starts)

    @property
    def unbroken_occurrences(self) -> list[str]:
        # A spool may deliver a run that moves a lane's last start, and yet leaves it late.
        return [place_in_words(lane) for lane in self.lanes]

    @property
    def follows_schedule(self) -> bool:
        return True

    def ending(self, facts: TaskFacts, anchor: float) -> Ending | None:
        if self.lanes:  # The task's latest run may be another lane's, and then says nothing.
            return end_in_lanes(facts.lanes.missed) if facts.lanes else None
        return run_after(anchor, facts)

    def ended_at(self, last_start: float | None, last_success: float | None) -> float | None:
        return last_start

    def run(self, as_of: float) -> RunReference | None:
        if self.last_start is None:
            return None
        last_run = RunReference.started_at(self.last_start).in_first_of(self.lanes)
        return last_run._replace(is_earlier=True)

    def newest_run(self, as_of: float) -> RunReference | None:
        if self.last_lane_start is None:
            return self.run(as_of)
        last_run = RunReference.started_at(self.last_lane_start).in_first_of(self.lanes[-1:])
        return last_run._replace(is_earlier=True)

    def explain(self, say: Phrases) -> Explanation:
        late, last = say.age(self.due_at), say.last("started", self.last_start)
        expected = f"It starts within {say.span(self.allowed_seconds)} of each due time"
        where = f" {places_in_words(self.lanes)}" if self.lanes else ""
        there = " there" if len(self.lanes) == 1 else f" {places_in_words(self.lanes[:1])}"
        seen = say.tense(f"Due {late} ago and has not run", f"Was overdue by {late}")
        return Explanation(expected, f"{seen}{where}; {last}{there if self.lanes else ''}")

    def holds_under(self, new: Proposal) -> bool:
        return new.now - self.due_at > new.limits.missed_after
