"""A queue's oldest pending job has waited too long."""

from truant.judge.evidence import Case, Explanation, IssueEvidence, Phrases, Proposal
from truant.judge.run_facts import QueueFacts
from truant.judge.verdicts import CLEAR, Verdict


class Evidence(IssueEvidence, reads=QueueFacts):
    oldest_pending_seconds: float
    depth: int | None
    allowed_seconds: float

    threshold_to_raise = "queue_backlog_after"
    finding = "Jobs are waiting longer than they should."
    resolved_until = "the queue has caught up"
    advice = "Check that workers are running and take from this queue, then add more."

    @classmethod
    def judge(cls, case: Case[QueueFacts]) -> Verdict:
        queue, allowed = case.facts, case.limits.queue_backlog_after
        if (waited := queue.oldest_pending_seconds or 0) <= allowed:
            return CLEAR
        return cls(waited, queue.depth, allowed).holds(since=max(0, queue.reported_at - waited))

    def explain(self, say: Phrases) -> Explanation:
        waited = say.beside(self.oldest_pending_seconds, self.allowed_seconds)
        allowed, has = say.span(self.allowed_seconds), say.tense("has", "had")
        seen = f"The oldest pending job {has} waited {waited}; allowed {allowed}"
        return Explanation(f"No job waits longer than {allowed}", seen)

    def holds_under(self, new: Proposal) -> bool:
        return self.oldest_pending_seconds > new.limits.queue_backlog_after
