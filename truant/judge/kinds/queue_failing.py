"""A queue's count of failed jobs has grown recently."""

from truant.judge.evidence import Case, Explanation, IssueEvidence, Moment, Phrases, Proposal
from truant.judge.run_facts import QueueFacts
from truant.judge.verdicts import CLEAR, Verdict


class Evidence(IssueEvidence, reads=QueueFacts):
    failed_total: int | None
    grew_at: Moment
    window_seconds: float

    finding = "Jobs in the queue have failed."
    resolved_until = "its jobs stop failing"
    advice = "Read the queue's failed jobs, fix the cause, and retry them."

    @classmethod
    def judge(cls, case: Case[QueueFacts]) -> Verdict:
        grew_at = case.facts.failed_grew_at
        if grew_at is None or case.passed(grew_at + case.limits.window):
            return CLEAR
        return cls(case.facts.failed_total, grew_at, case.limits.window).holds(since=grew_at)

    def explain(self, say: Phrases) -> Explanation:
        grew = say.tense(f"grew {say.age(self.grew_at)} ago, and is", "grew to")
        seen = f"The count of failed jobs {grew} {self.failed_total}"
        return Explanation(f"No job fails within {say.span(self.window_seconds)}", seen)

    def holds_under(self, new: Proposal) -> bool:
        return new.now - self.grew_at <= new.limits.window
