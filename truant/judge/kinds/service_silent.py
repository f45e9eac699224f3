"""The metrics store is up, but has stopped receiving a service's metrics."""

from truant.judge.evidence import Case, Explanation, IssueEvidence, Moment, Phrases, Proposal
from truant.judge.facts import UNSEEN, ServiceFacts
from truant.judge.verdicts import CLEAR, UNKNOWN, Verdict


class Evidence(IssueEvidence, reads=ServiceFacts):
    last_seen: Moment
    allowed_seconds: float

    critical = True
    finding = "The service has stopped sending metrics, so its scheduler cannot be seen."
    resolved_until = "the service sends data"
    advice = (
        "Check that the service is up and that its target is being scraped. "
        "If it is gone for good, retire it."
    )

    @classmethod
    def judge(cls, case: Case[ServiceFacts]) -> Verdict:
        if not (silent_for := case.facts.silent_for):
            return CLEAR
        if silent_for is UNSEEN or silent_for < case.limits.silent_after:
            return UNKNOWN
        return cls(case.now, case.limits.silent_after).holds(since=case.now, anchor=case.now)

    def explain(self, say: Phrases) -> Explanation:
        expected = f"Its metrics arrive at least every {say.span(self.allowed_seconds)}"
        silent = say.tense("No metrics for", "Sent no metrics for")
        return Explanation(expected, f"{silent} {say.age(self.last_seen)}")

    def holds_under(self, new: Proposal) -> bool:
        return True  # Only the return of its metrics clears it, whatever the threshold.
