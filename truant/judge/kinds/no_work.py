"""A task's latest runs succeeded, but processed no items."""

from collections.abc import Sequence

from truant.judge.endings import RECOVERED, Ending, end_in_lanes
from truant.judge.evidence import (
    Case,
    Explanation,
    IssueEvidence,
    Moment,
    Phrases,
    Proposal,
    RunReference,
)
from truant.judge.facts import Place, TaskFacts
from truant.judge.lanes import place_in_words, places_in_words
from truant.judge.run_facts import RunFacts
from truant.judge.verdicts import CLEAR, Verdict


class Evidence(IssueEvidence, reads=RunFacts):
    empty_runs_in_a_row: int
    threshold: int
    last_work: Moment | None
    lanes: Sequence[Place] = ()
    """The expected lanes that process nothing. The other fields are about the first."""

    finding = "It runs and succeeds, but does no work."
    resolved_until = "a run has done work"
    advice = "Check whatever feeds it: an empty source or a wrong filter looks like this."

    @classmethod
    def judge(cls, case: Case[RunFacts]) -> Verdict:
        threshold = case.limits.no_work_threshold
        idle = [empty for empty in case.facts.empty_runs if threshold and empty.count >= threshold]
        if not (threshold and idle):
            return CLEAR
        idle.sort(key=lambda empty: empty.first or 0)
        first, places = idle[0], [empty.place for empty in idle if empty.place]
        lanes = {place_in_words(empty.place): empty.first or 0 for empty in idle if empty.place}
        evidence = cls(first.count, threshold, first.after, places)
        return evidence.holds(since=first.first, anchor=first.after or 0, occurrences=lanes)

    def ending(self, facts: TaskFacts, anchor: float) -> Ending | None:
        if facts.lanes and (ending := end_in_lanes(facts.lanes.no_work)):
            return ending
        streaks = facts.runs.empty_runs if facts.runs else ()
        own = (empty for empty in streaks if not self.lanes or empty.place == self.lanes[0])
        # The anchor may be another lane's, and `last_work` is cut to the second.
        worked_before = (self.last_work or 0) + 1 if self.lanes else anchor
        worked = min((empty.after or 0 for empty in own), default=0)
        return RECOVERED if worked > worked_before else None

    def ended_at(self, last_start: float | None, last_success: float | None) -> float | None:
        return last_success

    def run(self, as_of: float) -> RunReference:
        last_empty = RunReference(as_of, "", "succeeded", self.last_work or 0, did_no_work=True)
        return last_empty.in_first_of(self.lanes)

    def explain(self, say: Phrases) -> Explanation:
        several = f"Fewer than {self.threshold} runs in a row process nothing"
        expected = "Each run processes some items" if self.threshold == 1 else several
        where, others = places_in_words(self.lanes[:1]), places_in_words(self.lanes[1:])
        seen = f"Processed no items {say.times(self.empty_runs_in_a_row)} {where}".rstrip()
        last = say.last("processed any", self.last_work)
        return Explanation(expected, f"{seen}; {last}{others and f'. Also none {others}'}")

    def holds_under(self, new: Proposal) -> bool:
        threshold = new.limits.no_work_threshold
        return threshold is not None and self.empty_runs_in_a_row >= threshold
