"""The diagnosis on an issue's page, which works out why a task did not run as it should.

Its questions go from the scheduler down to the run, because a fault found by an earlier one
explains the later ones, and so is the answer. A question is left out if it cannot explain this
kind of problem, or if nothing that the task sends could answer it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from enum import StrEnum

from truant.judge import past_runs
from truant.judge.durations import duration_in_words
from truant.judge.kinds import Kind
from truant.judge.past_runs import PastRun, RunPattern
from truant.judge.schedules.schedule import Schedule
from truant.judge.schedules.zones import parse_zone
from truant.judge.thresholds import Thresholds
from truant.judge.times import as_datetime, from_iso
from truant.judge.verdicts import Details


class Answer(StrEnum):
    FINE = "ok"
    FAULT = "problem"
    UNKNOWN = "unknown"


@dataclass(frozen=True, slots=True)
class Step:
    question: str
    answer: Answer
    finding: str
    advice: str = ""
    """What to try next. Commands are written in backticks."""


@dataclass(frozen=True, slots=True)
class Diagnosis:
    answer: Step
    checks: Sequence[Step] = ()
    """The other questions that apply."""
    tip: str = ""
    """What the user could set up so that a later diagnosis says more."""


@dataclass(frozen=True, slots=True)
class TaskContext:
    """What is known about the task, apart from the issue."""

    name: str
    is_queue: bool = False
    from_gauges: bool = False
    is_listed: bool = False
    """A list that a scheduler sent with its heartbeat names it."""
    schedule: Schedule | None = None
    schedule_error: str = ""
    interval: float | None = None
    last_due: float | None = None
    unlisted_since: float | None = None
    newcomers: Sequence[str] = ()
    """Tasks that appeared in its service after it last ran. One may be this task, renamed."""
    runs: Sequence[PastRun] = ()
    """Newest first."""

    @property
    def has_a_list(self) -> bool:
        """Its scheduler says which tasks it runs, so Truant would notice its removal."""
        return self.from_gauges or self.is_listed


@dataclass(frozen=True, slots=True)
class IssueContext:
    """An issue, with the state of its task and service."""

    kind: Kind
    details: Details
    now: float
    limits: Thresholds
    task: TaskContext | None = None
    """None for an issue of the whole service."""
    last_tick: float | None = None
    service_fault: Kind | None = None
    """The kind of the issue that currently holds for the service, if it may explain this one."""
    stopped_heartbeat: str = ""
    """The summary of the service's stopped scheduler, even if the task does not depend on it."""
    stale: bool = False
    """The scan is overdue, so nothing is known of the present."""
    summary: str = ""
    is_over: bool = False
    unseen_because: str = ""
    """Why Truant cannot see whether the problem still holds, if it cannot."""

    def ago(self, moment: float) -> str:
        return f"{duration_in_words(self.now - moment)} ago"


_Reply = tuple[Answer, str] | tuple[Answer, str, str]
_WHAT_HAPPENED = "What happened?"
_NO_HEARTBEAT = (
    "Truant could also tell whether the scheduler is alive, if it ran this every minute: "
    "`truant-run --task heartbeat --scheduler -- true`"
)


def diagnose(issue: IssueContext) -> Diagnosis:
    if issue.is_over:
        over = "This problem is over, so there is nothing to put right."
        return Diagnosis(Step(_WHAT_HAPPENED, Answer.FINE, over))
    task, causes = issue.task, issue.kind.evidence.possible_causes
    replies: dict[str, _Reply | None] = {}
    if "scheduler" in causes:
        replies["Is the scheduler ticking?"] = _ticking(issue)
    if task and "removal" in causes:
        replies["Is the task still in its schedule?"] = _listed(issue, task)
        replies["Was it due, and in which zone?"] = _due(issue, task)
    checks = [Step(question, *reply) for question, reply in replies.items() if reply]
    faults = (step for step in checks if step.answer is Answer.FAULT)
    answer = next(faults, None) or Step(_WHAT_HAPPENED, *_outcome(issue))
    is_gauged = task is not None and task.from_gauges
    lacks_heartbeat = "scheduler" in causes and not (is_gauged or _ticking(issue))
    others = [step for step in checks if step is not answer]
    return Diagnosis(answer, others, _NO_HEARTBEAT * lacks_heartbeat)


def find_patterns(task: TaskContext, now: float) -> list[RunPattern]:
    interval = past_runs.shortest_gap(task.schedule, now) if task.schedule else task.interval
    found = (
        past_runs.steady_offset(task.schedule, task.runs),
        past_runs.outgrown(interval, task.runs),
    )
    return [pattern for pattern in found if pattern]


def _ticking(issue: IssueContext) -> _Reply | None:
    last = f"It last ticked {issue.ago(issue.last_tick)}." if issue.last_tick else ""
    if issue.service_fault:
        fault = issue.service_fault.evidence
        seen = f"{issue.stopped_heartbeat}." if issue.stopped_heartbeat else last
        return Answer.FAULT, f"{fault.finding} {seen}".rstrip(), fault.advice
    if issue.stopped_heartbeat:
        return (
            Answer.FINE,
            f"{issue.stopped_heartbeat}, but this task does not depend on it: "
            "it has run since, or its own host still ticks.",
        )
    if issue.last_tick is None:
        return None
    if issue.stale or issue.now - issue.last_tick > issue.limits.scheduler_stopped_after:
        return Answer.UNKNOWN, f"Truant has no fresh view of it. {last}"
    return Answer.FINE, f"Yes. {last}"


def _listed(issue: IssueContext, task: TaskContext) -> _Reply | None:
    similar = get_close_matches(task.name, task.newcomers, n=1, cutoff=0.5)
    renamed = f'It may have been renamed to "{similar[0]}", which is new.' if similar else ""
    if task.unlisted_since:
        return (
            Answer.FAULT,
            f"It left the scheduler's list {issue.ago(task.unlisted_since)}. {renamed}".rstrip(),
            "Look at what was deployed then. If the change was meant, retire this task.",
        )
    if task.has_a_list:
        ticking = _ticking(issue)
        if ticking and ticking[0] is Answer.FINE and not issue.stale:
            return Answer.FINE, "Yes. The scheduler still lists it."
        return (
            (Answer.UNKNOWN, "It was listed when the scheduler was last seen.") if ticking else None
        )
    return (Answer.UNKNOWN, renamed, "If it was, retire this task.") if renamed else None


def _due(issue: IssueContext, task: TaskContext) -> _Reply | None:
    if task.schedule_error:
        return Answer.FAULT, f"Its schedule cannot be read. {task.schedule_error}", "Correct it."
    schedule = task.schedule
    missed = issue.details.get("due_at")
    due = from_iso(missed) or (schedule and schedule.latest_at(issue.now)) or task.last_due
    was = "Yes. It was due" if missed else "It was last due"
    if schedule is None:
        if due is None:
            return None
        whose = ", worked out in the scheduler's own zone" * task.from_gauges
        return Answer.FINE, f"{was} {_on_clock(due, 'UTC')}{whose}."
    when = f"{was} {_on_clock(due, schedule.timezone)}. " if due else ""
    finding = f"{when}Its schedule: {schedule.words()}."
    if offset := past_runs.steady_offset(schedule, task.runs):
        finding = f"{offset.title}. {finding.removeprefix('Yes. ')}"
        return Answer.FAULT, finding, "Check the scheduler's time zone."
    return Answer.FINE, finding


def _on_clock(moment: float, zone: str) -> str:
    local = as_datetime(moment).astimezone(parse_zone(zone))
    return f"on {local.day} {local:%b} at {local:%H:%M} {zone}"


def _outcome(issue: IssueContext) -> _Reply:
    evidence, task = issue.kind.evidence, issue.task
    runs, causes = task.runs if task else (), evidence.possible_causes
    finding, advice = evidence.finding or f"{issue.summary}.", evidence.advice
    if "lock" in causes and any(run.state == "running" for run in runs):
        advice = "An earlier run has not ended, and may hold a lock. See whether it is still alive."
    elif "removal" in causes and task and not task.has_a_list:
        advice += " If its entry has been removed for good, retire the task."
    if issue.unseen_because:
        unseen = f"Truant cannot see whether this still holds: {issue.unseen_because}."
        return Answer.UNKNOWN, unseen, advice
    return Answer.FAULT if evidence.is_certain else Answer.UNKNOWN, finding, advice
