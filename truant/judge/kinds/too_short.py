"""A task's last success was so quick that it probably did not do its work."""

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
from truant.judge.run_facts import LaneSuccess, RunFacts
from truant.judge.verdicts import CLEAR, UNKNOWN, Verdict


class Evidence(IssueEvidence, reads=RunFacts):
    duration_seconds: float
    min_seconds: float
    succeeded_at: Moment
    run_id: str
    lanes: Sequence[Place] = ()
    """The expected lanes whose last success was too short. The other fields are about the first."""

    finding = "It succeeded too quickly to have done its work."
    resolved_until = "a run lasts long enough"
    advice = "Read the run's output: it may have left early with a success code."

    @classmethod
    def judge(cls, case: Case[RunFacts]) -> Verdict:
        last, least = case.facts.last_success, case.limits.min_duration
        if least and (short := [s for s in case.facts.lane_successes if s.duration < least]):
            return cls._of_lanes(short, least)
        if last is None or least is None:
            return CLEAR
        if last.duration is None:
            return UNKNOWN
        if last.duration >= least:
            return CLEAR
        evidence = cls(round(last.duration, 3), least, last.finished, last.run_id)
        return evidence.holds(since=last.finished)

    @classmethod
    def _of_lanes(cls, short: list[LaneSuccess], least: float) -> Verdict:
        short.sort(key=lambda success: success.finished, reverse=True)
        last, places = short[0], [success.place for success in short]
        evidence = cls(round(last.duration, 3), least, last.finished, last.run_id, places)
        lanes = {place_in_words(success.place): success.finished for success in short}
        return evidence.holds(since=short[-1].finished, occurrences=lanes)

    @property
    def unbroken_occurrences(self) -> list[str]:
        # A further lane is announced, but not a further short run in the same one.
        return [place_in_words(lane) for lane in self.lanes]

    def ending(self, facts: TaskFacts, anchor: float) -> Ending | None:
        if facts.lanes and (ending := end_in_lanes(facts.lanes.too_short)):
            return ending
        succeeded = facts.last_success or 0
        if self.lanes:
            successes = facts.runs.lane_successes if facts.runs else ()
            succeeded = next((s.finished for s in successes if s.place == self.lanes[0]), 0)
        # The rule is also clear if the short run has since reported that it failed after all.
        return RECOVERED if succeeded >= self.succeeded_at else None

    def run(self, as_of: float) -> RunReference:
        return RunReference(self.succeeded_at, self.run_id, "succeeded")

    def explain(self, say: Phrases) -> Explanation:
        least = say.span(self.min_seconds)
        took = say.beside(self.duration_seconds, self.min_seconds)
        seen = f"Succeeded in only {took} {places_in_words(self.lanes[:1])}".rstrip()
        others = places_in_words(self.lanes[1:])
        seen += f"; expected at least {least}{others and f'. Also too short {others}'}"
        return Explanation(f"A successful run takes at least {least}", seen)

    def holds_under(self, new: Proposal) -> bool:
        return self.duration_seconds < (new.limits.min_duration or 0)
