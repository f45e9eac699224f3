"""A run has gone on for too long, or past its deadline."""

import math
from dataclasses import replace

from truant.judge.endings import Ending, end_of_run, runs_lost
from truant.judge.evidence import (
    Case,
    Explanation,
    IssueEvidence,
    Moment,
    Phrases,
    Proposal,
    RunReference,
)
from truant.judge.facts import UNSEEN, Running, TaskFacts
from truant.judge.thresholds import Thresholds
from truant.judge.verdicts import CLEAR, UNKNOWN, Verdict


def overdue_at(run: Running, limits: Thresholds) -> float:
    """When a run that has not ended begins to overrun."""
    return min(max(run.since, run.renewed) + limits.overrun_after, _deadline(run, limits))


def _deadline(run: Running, limits: Thresholds) -> float:
    return run.due + limits.deadline if run.due and limits.deadline else math.inf


class Evidence(IssueEvidence, reads=TaskFacts):
    started_at: Moment
    allowed_seconds: float
    deadline: Moment | None = None
    """Set only once the deadline has passed."""
    run_id: str = ""
    other_runs: int = 0
    """How many later runs are overrunning too."""
    latest_run_id: str = ""
    latest_started_at: Moment | None = None
    """Of the last of those."""

    also_depends_on = ("overrun_after", "deadline", "failure_threshold", "count_misses")
    finding = "It started and has not ended."
    resolved_until = "another run overruns"
    repeats_reopen = True
    advice = (
        "See whether the process is still alive. One that was killed, as by a deploy "
        "or for lack of memory, never reports its end. If it is only slow, allow it longer."
    )

    @property
    def threshold_to_raise(self) -> str:
        return "deadline" if self.deadline else "overrun_after"

    @classmethod
    def judge(cls, case: Case[TaskFacts]) -> Verdict:
        running, limits = case.facts.running, case.limits
        if running is UNSEEN:
            return UNKNOWN
        late = running and [run for run in running if case.passed(overdue_at(run, limits))]
        if not late or not case.passed(case.facts.tolerated_until or 0):
            return CLEAR
        run = min(late, key=lambda run: run.since)
        passed = deadline if case.passed(deadline := _deadline(run, limits)) else None
        evidence = cls(run.since, limits.overrun_after, passed, run.run_id, len(late) - 1)
        if (latest := max(late, key=lambda run: run.since)) is not run:
            evidence.latest_run_id, evidence.latest_started_at = latest.run_id, latest.since
        # Runs that have no id share one name, for which the latest start stands.
        hangs = {run.run_id: run.since for run in sorted(late, key=lambda run: run.since)}
        verdict = evidence.holds(since=run.since, anchor=run.since, occurrences=hangs)
        lost = case.facts.runs.lost if case.facts.runs else ()
        is_over = all(run.run_id in lost for run in late)
        return replace(verdict, ending=runs_lost(lost)) if is_over else verdict

    def ending(self, facts: TaskFacts, anchor: float) -> Ending | None:
        return end_of_run(self.run_id, anchor, facts)

    def ended_at(self, last_start: float | None, last_success: float | None) -> float | None:
        return last_success

    def run(self, as_of: float) -> RunReference:
        return RunReference.started_at(self.started_at, self.run_id)

    def newest_run(self, as_of: float) -> RunReference:
        if self.latest_started_at is None:
            return self.run(as_of)
        return RunReference.started_at(self.latest_started_at, self.latest_run_id)

    def explain(self, say: Phrases) -> Explanation:
        running = say.tense("Running for", "Had been running for")
        one = say.tense("A later run is", "A later run was")
        several = f"{self.other_runs} later runs {say.tense('are', 'were')}"
        others = f". {one if self.other_runs == 1 else several} overrunning too"
        others *= bool(self.other_runs)
        if self.deadline:
            late = say.age(self.deadline)
            passed = say.tense(f"its deadline passed {late} ago", f"was {late} past its deadline")
            seen = f"{running} {say.age(self.started_at)}; {passed}{others}"
            return Explanation("It ends by its deadline", seen)
        lasted = say.beside(say.now - self.started_at, self.allowed_seconds)
        allowed = say.span(self.allowed_seconds)
        seen = f"{running} {lasted}; allowed {allowed}{others}"
        return Explanation(f"It ends within {allowed}", seen)

    def holds_under(self, new: Proposal) -> bool:
        # The due time is not stored. Work it out from the deadline, or else use the start.
        old = new.old_limits.deadline
        due = self.deadline - old if self.deadline and old else self.started_at
        return new.now > overdue_at(Running(self.started_at, due), new.limits)
