"""The timestamp source: a task's facts from its last success and its declared schedule."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec

from scanner.models import Connection, Timestamp
from scanner.sources.frame.snapshot import STALENESS
from scanner.sources.frame.source import MetricSource
from scanner.sources.gauges.series import SUCCEEDED, makes_sense
from scanner.sources.timestamps.samples import Sample, TimestampStore
from truant.judge import reasons
from truant.judge.facts import TaskFacts, TaskKey, nothing_seen
from truant.judge.needs import Fact
from truant.judge.policy import TaskPolicy
from truant.judge.schedules.errors import ScheduleError
from truant.judge.schedules.expectation import Expectation
from truant.judge.schedules.schedule import parse_schedule


class _Declared(NamedTuple):
    connection: int | None
    metric: str
    schedule: str
    timezone: str
    dialect: str
    every: float | None
    declared: float


class _Memory(msgspec.Struct, omit_defaults=True):
    metric: str
    appeared: bool = False
    last_success: float = 0
    unread_at: float = 0
    """The last poll at which its connection was down. Set only until the series first appears."""
    removed_at: float | None = None


class TimestampSource(MetricSource[TimestampStore, _Memory]):
    name = "timestamps"
    task_memory = _Memory
    supplies = (Fact.DUE_TIMES,)

    def open_stores(self, connections: Sequence[Connection]) -> list[TimestampStore]:
        columns = ("service", "environment", "name", *_Declared._fields)
        rows = Timestamp.objects.order_by().values_list(*columns)
        self._declared = {TaskKey(*row[:3]): _Declared._make(row[3:]) for row in rows}
        metrics: dict[int | None, dict[TaskKey, str]] = defaultdict(dict)
        for key, declared in self._declared.items():
            metrics[declared.connection][key] = declared.metric
        now = self.catalog.now
        return [TimestampStore(c, metrics[c.pk], now) for c in connections if c.pk in metrics]

    def add_facts(self) -> None:
        now, memories, facts = self.catalog.now, self.task_memories, self.reading.tasks
        samples = {k: found for seen in self.snapshots.values() for k, found in seen.tasks.items()}
        down = {connection.pk: connection.name for connection in self.down}
        for key, declared in self._declared.items():
            if self.covered is not None and key[:2] not in self.covered:
                continue
            if (memory := memories.get(key)) is None or memory.metric != declared.metric:
                memory = memories[key] = _Memory(declared.metric)
            memory.removed_at = None
            if key in samples:
                policy = self.catalog.policy_for(key)
                since = max(declared.declared, self.catalog.back_at(key))
                facts[key] = _facts(
                    declared._replace(declared=since), samples[key], memory, policy, now
                )
                with suppress(ScheduleError):  # Its facts say that the schedule has gone bad.
                    self.reading.schedules[key] = parse_schedule(*declared[2:6])
            elif declared.connection in down:
                facts[key] = nothing_seen(now, reasons.connection_down(down[declared.connection]))
                memory.unread_at = 0 if memory.appeared else now
            elif declared.connection is None:
                facts[key] = nothing_seen(now, reasons.CONNECTION_REMOVED)
            else:
                facts[key] = nothing_seen(now, "its metric is not a valid PromQL selector")
        for key in memories.keys() - self._declared.keys():
            memory, known = memories[key], self.catalog.tasks[key]
            memory.removed_at = memory.removed_at or now
            facts[key] = TaskFacts(now, unlisted_since=memory.removed_at)
            if known.retired or known.observed.sources != self.name:
                del memories[key]


def _facts(
    declared: _Declared, samples: list[Sample], memory: _Memory, policy: TaskPolicy, now: float
) -> TaskFacts:
    sensible = [sample for sample in samples if makes_sense(SUCCEEDED, sample.value, now)]
    if sensible:
        memory.appeared, memory.unread_at = True, 0
        memory.last_success = max(memory.last_success, *(sample.value for sample in sensible))
    elif samples:
        return nothing_seen(now, "its gauge is not a time in Unix seconds")
    elif memory.appeared:
        return nothing_seen(now, "its series is gone")
    elif now - memory.unread_at < STALENESS:
        return nothing_seen(now, reasons.CONNECTION_JUST_BACK)
    try:
        schedule = parse_schedule(*declared[2:6])
    except ScheduleError as error:
        return nothing_seen(now, reasons.bad_schedule(error))
    expectation = Expectation.of(schedule, declared.declared, policy, has_starts=False)
    if (due := expectation.first_unfilled(memory.last_success)) is None:
        return nothing_seen(now, "its schedule never comes due again")
    last_due = schedule.latest_at(now) or memory.last_success
    coming = schedule.next_after(last_due) if last_due else None
    return TaskFacts(
        as_of=max((sample.at for sample in sensible), default=now),
        last_start=memory.last_success or None,
        last_success=memory.last_success or None,
        due=due,
        allowance=expectation.allowance(due),
        last_due=last_due or None,
        interval=schedule.every or (coming and coming - last_due),
    )
