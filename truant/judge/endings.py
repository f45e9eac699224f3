"""How a problem can end. Only one of these ways is a recovery."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from truant.judge.facts import UNSEEN, LaneFate, TaskFacts
from truant.judge.run_facts import NOTHING_MORE

MAX_REASON = 32


class Reason(StrEnum):
    """The values are stored in history and sent to webhooks, so they never change.

    A new reason needs a line in `HEADLINES`, and no migration.
    """

    RECOVERED = "recovered"
    STARTED = "started"
    SKIPPED = "skipped"
    RUN_FAILED = "run_failed"
    RUN_LOST = "run_lost"
    LEFT_SCHEDULE = "left_schedule"
    LANE_FORGOTTEN = "lane_forgotten"
    THRESHOLD_CHANGED = "threshold_changed"
    SCHEDULE_CHANGED = "schedule_changed"
    RETIRED = "retired"
    DISABLED = "disabled"
    LAPSED = "lapsed"
    """The problem no longer shows in the facts, but neither does a good run."""


BY_A_RUN = (Reason.RECOVERED, Reason.STARTED)
"""The endings that the start or the success of a run brings about."""

HEADLINES = {
    Reason.RECOVERED: "Recovered",
    Reason.STARTED: "Started again",
    Reason.SKIPPED: "Skipped",
    Reason.RUN_FAILED: "Ran and failed",
    Reason.RUN_LOST: "Run lost",
    Reason.LEFT_SCHEDULE: "Left the schedule",
    Reason.LANE_FORGOTTEN: "Lane forgotten",
    Reason.THRESHOLD_CHANGED: "No longer counted as {kind}",
    Reason.SCHEDULE_CHANGED: "Schedule changed",
    Reason.RETIRED: "Retired",
    Reason.DISABLED: "Disabled",
    Reason.LAPSED: "No longer seen as {kind}",
}


@dataclass(frozen=True, slots=True)
class Ending:
    reason: Reason
    note: str = ""
    """What happened, as a sentence with no full stop. It names `by`, if that is set."""
    by: str = ""
    """Who did it. Blank if nobody did, as when a run ended it."""

    def headline(self, kind: str) -> str:
        """`kind` is the label of the kind of issue that ended."""
        return HEADLINES[self.reason].format(kind=kind.lower())


RECOVERED = Ending(Reason.RECOVERED, "Recovered")
LAPSED = Ending(Reason.LAPSED, "The problem no longer shows, but no new success was reported")
_FAILED = Ending(Reason.RUN_FAILED, "The run has ended, but it failed")
_SKIPPED = Ending(Reason.SKIPPED, "Its scheduler reached it, but the run was skipped")
_STARTED = Ending(Reason.STARTED, "It is on schedule again, but has not succeeded yet")


def done_by(by: str, reason: Reason, what: str) -> Ending:
    """An ending that someone brought about. `what` is in the passive, and `by` may be blank."""
    return Ending(reason, f"{what} by {by}" if by else what, by)


def retired_by(by: str, subject: str = "It") -> Ending:
    return done_by(by, Reason.RETIRED, f"{subject} was retired")


def outcome_since(moment: float, facts: TaskFacts) -> Ending | None:
    """How the task's latest run ended, if one has since `moment`."""
    failures = facts.failures
    if failures is not UNSEEN and failures.count and (failures.latest or moment) >= moment:
        return _FAILED
    return RECOVERED if (facts.last_success or 0) >= moment else None


def run_after(last_start: float, facts: TaskFacts) -> Ending | None:
    """For a problem that any start ends: what became of the latest, if it is a new one."""
    if facts.last_start is None or facts.last_start <= last_start:
        return None
    skipped = facts.skips is not UNSEEN and facts.skips.count
    return outcome_since(facts.last_start, facts) or (_SKIPPED if skipped else _STARTED)


def runs_lost(run_ids: Sequence[str]) -> Ending:
    which = f"Run {run_ids[0]}" if run_ids[0] else "The run"
    if len(run_ids) > 1:
        which = f"Each of {len(run_ids)} runs"
    return Ending(Reason.RUN_LOST, f"{which} is lost: it never ended, and a later run took over")


def end_in_lanes(fate: LaneFate) -> Ending | None:
    """What ended a problem of some lanes, whatever the task's other lanes have done."""
    if fate.forgotten:
        what = f"The {fate.forgotten} was forgotten"
        return done_by(fate.forgotten_by, Reason.LANE_FORGOTTEN, what)
    if fate.unlisted:
        what = f"The {fate.unlisted} is no longer expected: hosts was set to {fate.hosts}"
        return Ending(Reason.THRESHOLD_CHANGED, what)
    if fate.outcomes:
        not_good = {"failed": _FAILED, "skipped": _SKIPPED, "running": _STARTED}
        return next((end for name, end in not_good.items() if name in fate.outcomes), RECOVERED)
    if fate.rescheduled:
        return Ending(Reason.SCHEDULE_CHANGED, "Another lane declared a new schedule")
    return None


def end_of_run(run_id: str, running_at: float, facts: TaskFacts) -> Ending | None:
    """For a problem with a run that was going at `running_at`: how that run ended, if it has."""
    runs = facts.runs or NOTHING_MORE
    if runs.lost:
        return runs_lost(runs.lost)
    if run := next((run for run in runs.ended if run.run_id == run_id), None):
        if run.finished is None:
            return runs_lost([run_id])
        # Runs may overlap, and a success from before this one ended says nothing of it.
        if (facts.last_success or 0) < run.finished:
            return _FAILED if run.failed else None
        return outcome_since(run.finished, facts)
    # Metrics do not tell runs apart, so for them the task's latest outcome stands in.
    if facts.running is not UNSEEN and any(run.since <= running_at for run in facts.running):
        return None
    return outcome_since(running_at, facts)
