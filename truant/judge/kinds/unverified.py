"""A report is overdue, but Truant was down when it was expected and may have lost it."""

from truant.judge.endings import Ending, end_of_run, run_after
from truant.judge.evidence import (
    Case,
    Explanation,
    IssueEvidence,
    Moment,
    Phrases,
    Proposal,
    RunReference,
)
from truant.judge.facts import Running, TaskFacts
from truant.judge.kinds.overrunning import overdue_at
from truant.judge.run_facts import RunFacts
from truant.judge.verdicts import CLEAR, Verdict


class Evidence(IssueEvidence, reads=RunFacts):
    started_at: Moment | None = None
    """Set if the missing report is the end of a run."""
    due_at: Moment = 0
    """Set instead if nothing at all was reported for a due time."""
    gap_start: Moment = 0
    run_id: str = ""

    is_certain = False
    possible_causes = ("removal",)
    finding = "Truant cannot tell how the run went."
    resolved_until = "another run is unverified"
    repeats_reopen = True
    advice = (
        "Truant was down when the report was expected. Read the job's own log before "
        "you run it again."
    )

    @classmethod
    def judge(cls, case: Case[RunFacts]) -> Verdict:
        if not case.facts.unverified:
            return CLEAR
        first = min(case.facts.unverified, key=lambda report: report.since)
        started, due = (first.since, 0.0) if first.run_id else (None, first.since)
        evidence = cls(started, due, first.gap.start, first.run_id)
        awaited = {report.run_id: report.since for report in case.facts.unverified}
        return evidence.holds(since=first.since, anchor=first.since, occurrences=awaited)

    @property
    def follows_schedule(self) -> bool:
        return not self.started_at  # The end of a run is awaited whatever the schedule.

    def ending(self, facts: TaskFacts, anchor: float) -> Ending | None:
        if self.started_at:
            return end_of_run(self.run_id, anchor, facts)
        return run_after(self.gap_start, facts)

    def run(self, as_of: float) -> RunReference | None:
        return RunReference.started_at(self.started_at, self.run_id) if self.started_at else None

    def explain(self, say: Phrases) -> Explanation:
        lost = "Truant was down meanwhile, so the report may have been lost"
        age = say.age(self.started_at or self.due_at)
        if self.started_at:
            seen = say.tense(
                f"Started {age} ago and has not reported an end",
                f"Had reported no end for {age} after it started",
            )
            return Explanation("It reports the end of each run", f"{seen}; {lost}")
        seen = say.tense(
            f"Due {age} ago and has not reported", f"Had not reported for {age} after it was due"
        )
        return Explanation("It reports at each due time", f"{seen}; {lost}")

    def holds_under(self, new: Proposal) -> bool:
        if self.started_at:
            return new.now > overdue_at(Running(self.started_at, self.started_at), new.limits)
        return new.now - self.due_at > new.limits.missed_after
