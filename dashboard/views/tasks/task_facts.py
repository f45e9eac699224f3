"""What the pages say of one task: its health and its schedule."""

from collections.abc import Sequence
from dataclasses import dataclass

from issues.shown_health import shown_health
from truant.catalog.models import WITHOUT_METRICS, Health, Task
from truant.judge.diagnosis import TaskContext
from truant.judge.past_runs import PastRun
from truant.judge.schedules.errors import ScheduleError
from truant.judge.schedules.schedule import Schedule, parse_schedule
from truant.judge.schedules.words import period_words


@dataclass(frozen=True, slots=True)
class TaskStatus:
    task: Task
    health: Health
    unknown_because: str
    schedule: Schedule | None
    schedule_error: str

    @property
    def from_gauges(self) -> bool:
        return "gauges" in self.task.sources

    @property
    def from_reports(self) -> bool:
        return not self.task.is_queue and (not self.task.sources or "reports" in self.task.sources)

    @property
    def schedule_words(self) -> str:
        task = self.task
        if self.schedule:
            return self.schedule.words()
        if self.schedule_error:
            return "Its schedule cannot be read"
        if task.is_queue:
            return "A queue"
        if task.scheduler:
            return "The scheduler's heartbeat"
        if task.unlisted_since:
            return "No longer in its scheduler's list"
        if task.sources in WITHOUT_METRICS:
            return "No schedule, so it cannot be missed"
        if task.interval:
            return f"About {period_words(task.interval).partition(',')[0].lower()}"
        return "Set by its scheduler"


def task_status(task: Task, scan_is_overdue: bool) -> TaskStatus:
    schedule, error = None, ""
    if task.schedule or task.every:
        try:
            schedule = parse_schedule(task.schedule, task.timezone, task.dialect, task.every)
        except ScheduleError as fault:
            error = str(fault)
    health, because = shown_health(task.health, task.unknown_because, scan_is_overdue)
    return TaskStatus(task, Health(health), because, schedule, error)


def task_evidence(facts: TaskStatus, runs: Sequence[PastRun]) -> TaskContext:
    task = facts.task
    return TaskContext(
        name=task.name,
        is_queue=task.is_queue,
        from_gauges=facts.from_gauges,
        schedule=facts.schedule,
        schedule_error=facts.schedule_error,
        interval=task.interval,
        last_due=task.last_due,
        unlisted_since=task.unlisted_since,
        runs=runs,
    )
