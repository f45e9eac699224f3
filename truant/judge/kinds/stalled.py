"""A run is still going, but the progress that it reports has stopped moving."""

from truant.judge.endings import Ending, end_of_run
from truant.judge.evidence import (
    Case,
    Explanation,
    IssueEvidence,
    Moment,
    Phrases,
    Proposal,
    RunReference,
)
from truant.judge.facts import TaskFacts
from truant.judge.run_facts import RunFacts
from truant.judge.verdicts import CLEAR, UNKNOWN, Verdict


class Evidence(IssueEvidence, reads=RunFacts):
    last_progress: Moment
    allowed_seconds: float
    run_id: str
    other_runs: int = 0
    """How many more runs have stalled."""
    latest_run_id: str = ""
    """The last of those to stall."""

    threshold_to_raise = "stalled_after"
    finding = "It is running, but its progress has stopped."
    resolved_until = "another run stalls"
    repeats_reopen = True
    advice = "See what the process is waiting for, such as a lock or a call with no time-out."

    @classmethod
    def judge(cls, case: Case[RunFacts]) -> Verdict:
        if (allowed := case.limits.stalled_after) is None:
            return CLEAR
        late = [run for run in case.facts.progress if case.passed(run.since + allowed)]
        stalled = {run.run_id: run.since for run in late if not run.unseen}
        if not stalled:
            return UNKNOWN if late else CLEAR
        run_id, since = min(stalled.items(), key=lambda run: run[1])
        latest = max(stalled.keys() - {run_id}, key=lambda one: (stalled[one], one), default="")
        evidence = cls(since, allowed, run_id, len(stalled) - 1, latest)
        return evidence.holds(since=since, anchor=since, occurrences=stalled)

    def ending(self, facts: TaskFacts, anchor: float) -> Ending | None:
        return end_of_run(self.run_id, anchor, facts)

    def run(self, as_of: float) -> RunReference:
        return RunReference(self.last_progress, self.run_id)

    def newest_run(self, as_of: float) -> RunReference:
        return RunReference(as_of, self.latest_run_id) if self.latest_run_id else self.run(as_of)

    def explain(self, say: Phrases) -> Explanation:
        expected = f"Its progress moves at least every {say.span(self.allowed_seconds)}"
        stuck = say.tense("Still running, with no progress for", "Had made no progress for")
        seen = f"{stuck} {say.age(self.last_progress)}"
        if self.other_runs:
            seen += f". {self.other_runs + 1} runs {say.tense('have', 'had')} stalled in all"
        return Explanation(expected, seen)

    def holds_under(self, new: Proposal) -> bool:
        allowed = new.limits.stalled_after
        return allowed is not None and new.now - self.last_progress > allowed
