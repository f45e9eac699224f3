"""A run reported success, but the completion record that must confirm it has not come."""

from truant.judge.evidence import (
    Case,
    Explanation,
    IssueEvidence,
    Moment,
    Phrases,
    Proposal,
    RunReference,
)
from truant.judge.run_facts import RunFacts
from truant.judge.verdicts import CLEAR, UNKNOWN, Verdict


class Evidence(IssueEvidence, reads=RunFacts):
    succeeded_at: Moment
    allowed_seconds: float
    run_id: str

    finding = "It reported success, but nothing confirms its output."
    resolved_until = "another run is unconfirmed"
    repeats_reopen = True
    advice = "Check that the output was committed. If it was not, run it again."

    @classmethod
    def judge(cls, case: Case[RunFacts]) -> Verdict:
        if not case.limits.require_completion:
            return CLEAR
        allowed = case.limits.missed_after
        late = [run for run in case.facts.unconfirmed if case.passed(run.since + allowed)]
        sure = sorted((run for run in late if not run.unseen), key=lambda run: run.since)
        if not sure:
            return UNKNOWN if late else CLEAR
        # The oldest record may never come, so the issue may never clear. With `latest`, the next
        # unconfirmed run still reopens an issue that a person has resolved.
        evidence = cls(sure[-1].since, allowed, sure[-1].run_id)
        return evidence.holds(since=sure[0].since, latest=sure[-1].since + allowed)

    def run(self, as_of: float) -> RunReference:
        return RunReference(self.succeeded_at, self.run_id, "succeeded")

    def explain(self, say: Phrases) -> Explanation:
        allowed, age = say.span(self.allowed_seconds), say.age(self.succeeded_at)
        seen = say.tense(
            f"Reported success {age} ago, and there is no completion record",
            f"Reported success, and had no completion record for {age}",
        )
        return Explanation(f"A completion record follows each success within {allowed}", seen)

    def holds_under(self, new: Proposal) -> bool:
        late = new.now - self.succeeded_at > new.limits.missed_after
        return late and new.limits.require_completion
