"""A task's latest runs were skipped, as happens behind a lock."""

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
from truant.judge.facts import UNSEEN, Place, TaskFacts
from truant.judge.lanes import places_in_words
from truant.judge.verdicts import CLEAR, UNKNOWN, Verdict


class Evidence(IssueEvidence, reads=TaskFacts):
    skips_in_a_row: int
    last_start: Moment | None
    threshold: int
    run_id: str = ""
    partition: str = ""
    error: str = ""
    lanes: Sequence[Place] = ()
    """The expected lanes that are skipping. The other fields are about the first."""

    possible_causes = ("lock",)
    finding = "Its scheduler reaches it, but each run is skipped."
    resolved_until = "the task has run"
    advice = "Look for a lock that a dead run never released, or a run that is still going."

    @classmethod
    def judge(cls, case: Case[TaskFacts]) -> Verdict:
        skips, threshold = case.facts.skips, case.limits.skip_threshold
        if skips is UNSEEN:
            return UNKNOWN
        if skips.count < threshold:
            return CLEAR
        last_run = (skips.run_id, skips.partition, skips.error)
        found = cls(skips.count, skips.after, threshold, *last_run, [*skips.places])
        return found.holds(skips.first, anchor=skips.after or 0, occurrences=skips.occurrences)

    def ending(self, facts: TaskFacts, anchor: float) -> Ending | None:
        if self.lanes and facts.lanes:
            return end_in_lanes(facts.lanes.skipping)
        return run_after(anchor, facts)

    def ended_at(self, last_start: float | None, last_success: float | None) -> float | None:
        return last_start

    def run(self, as_of: float) -> RunReference:
        last_skip = RunReference(as_of, self.run_id, "skipped", self.last_start or 0)
        return last_skip.in_first_of(self.lanes)

    def newest_run(self, as_of: float) -> RunReference:
        # A lane begins to count with a skip, so the task's latest skip is that lane's.
        return RunReference(as_of, outcome="skipped", began_from=self.last_start or 0)

    def explain(self, say: Phrases) -> Explanation:
        limit, last = self.threshold, say.last("started", self.last_start)
        expected = "No run is skipped" if limit == 1 else f"Fewer than {limit} skips in a row"
        seen = f"Skipped {say.times(self.skips_in_a_row)} {places_in_words(self.lanes[:1])}".strip()
        others = places_in_words(self.lanes[1:])
        also = others and f". Also {say.tense('skipping', 'skipped')} {others}"
        return Explanation(expected, f"{seen}; {last}{also}")

    def holds_under(self, new: Proposal) -> bool:
        # The gauge source counts skips only for a task that has its own `skip_threshold`.
        counted = "skip_threshold" in new.explicit or list(new.sources) != ["gauges"]
        return counted and self.skips_in_a_row >= new.limits.skip_threshold
