"""Facts about schedulers, from the tasks that are their heartbeats."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from scanner.sources.reports.deadlines import Deadlines
from scanner.sources.reports.issue_states import IssueState
from scanner.sources.reports.lanes.facts import TaskLanes
from scanner.sources.reports.tasks import ReportingTask
from truant.judge.clocks.outages import Outages
from truant.judge.facts import NO_FATE, UNSEEN, Heartbeat, ServiceFacts
from truant.judge.replaced_hosts import was_replaced
from truant.judge.schedules.expectation import heartbeat_silent_since
from truant.runs.evidence.hosts import HostsWanted, last_scheduled_runs, runs_by_host


class _Pulse(NamedTuple):
    """A heartbeat task as a whole, or one of the hosts that are each expected to send it."""

    task: ReportingTask
    host: str
    """Blank for the task as a whole."""
    tick: float
    is_silent: bool
    is_excused: bool
    """It is late, but Truant was down and may have lost its tick."""

    @property
    def late_from(self) -> float:
        return self.tick + _allowance(self.task)


class Heartbeats:
    """It reads from the database only for services in which some heartbeat is silent."""

    def __init__(
        self,
        tasks: Collection[ReportingTask],
        lanes: Mapping[int, TaskLanes],
        outages: Outages,
        deadlines: Deadlines,
    ) -> None:
        self._lanes, self._outages, self._deadlines = lanes, outages, deadlines
        pulses = [pulse for task in tasks for pulse in self._pulses_of(task)]
        troubled = {pulse.task.known.service_id for pulse in pulses if pulse.is_silent}
        involved = {task.summary.id: task for task in tasks if task.known.service_id in troubled}
        self._last_runs = last_scheduled_runs(involved)
        self._ticking = self._ticking_hosts(involved)
        self.replaced = self._replaced_hosts(pulses)
        """The task id and name of each expected host whose place another has taken."""
        self._by_service: dict[int, list[_Pulse]] = defaultdict(list)
        for pulse in sorted(pulses, key=lambda pulse: pulse.late_from):
            if (pulse.task.summary.id, pulse.host) not in self.replaced:
                self._by_service[pulse.task.known.service_id].append(pulse)

    def facts(self, service_id: int, issue: IssueState | None) -> ServiceFacts | None:
        """A service is as well as the worst of its heartbeats. `issue` is its stopped scheduler."""
        as_of = self._outages.as_of
        if not (pulses := self._by_service.get(service_id)):
            # If it no longer has a heartbeat task, its stopped scheduler must be cleared.
            return ServiceFacts(as_of) if issue and issue.holds else None
        silent = [pulse for pulse in pulses if pulse.is_silent]
        worst = (silent or pulses)[0]
        tick = UNSEEN if worst.is_excused else worst.tick
        # A stop that begins now has nothing to do with one that ended earlier.
        last_stop = issue.details if issue and (issue.holds or not silent) else None
        facts = ServiceFacts(as_of, tick, allowance=_allowance(worst.task), last_stop=last_stop)
        if silent:
            hosts = {host for one in pulses for host in self._ticking.get(one.task.summary.id, ())}
            named = self._named(silent)
            return replace(facts, silent_heartbeats=named, ticking_hosts=tuple(sorted(hosts)))
        if issue and issue.holds:
            ids = (pulse.task.summary.id for pulse in pulses)
            fates = (
                self._lanes[pk].fate_of_stopped_hosts(issue) for pk in ids if pk in self._lanes
            )
            fate = next((fate for fate in fates if fate != NO_FATE), NO_FATE)
            return replace(facts, back_since=as_of, stopped_hosts=fate)
        return replace(facts, back_since=issue.cleared) if issue else facts

    def _pulses_of(self, task: ReportingTask) -> Iterator[_Pulse]:
        if lanes := self._lanes.get(task.summary.id):
            for host, lane in lanes.hosts.items():
                has_ticked = lane.last_run > task.known.judged_from
                tick = lane.last_run if has_ticked else max(lane.listed_at, task.declared)
                yield self._pulse(task, host, tick)
        has_ticked = task.summary.last_heard > task.known.judged_from
        yield self._pulse(task, "", task.summary.last_heard if has_ticked else task.declared)

    def _pulse(self, task: ReportingTask, host: str, tick: float) -> _Pulse:
        since = heartbeat_silent_since(tick, _allowance(task), task.outages(self._outages))
        late = self._deadlines.passed(task.summary.id, tick + _allowance(task))
        silent = self._deadlines.passed(task.summary.id, since + _allowance(task))
        return _Pulse(task, host, tick, silent, late and not silent)

    def _named(self, silent: list[_Pulse]) -> tuple[Heartbeat, ...]:
        """A task as a whole is named by its last host, which may be among the others already."""
        named: dict[tuple[str, str], Heartbeat] = {}
        for pulse in silent:
            last = self._last_runs.get(pulse.task.summary.id)
            key = (pulse.task.key.name, pulse.host or (last.host if last else ""))
            named.setdefault(key, Heartbeat(*key, pulse.tick))
        return tuple(named.values())

    def _ticking_hosts(self, tasks: Mapping[int, ReportingTask]) -> dict[int, dict[str, float]]:
        """By task id, the last tick of each host that has sent it within its allowance."""
        as_of = self._outages.as_of
        hosts: dict[int, dict[str, float]] = defaultdict(dict)
        wanted = [HostsWanted(pk, as_of - _allowance(task)) for pk, task in tasks.items()]
        for period, by_host in runs_by_host(wanted).items():
            for host, (_, last) in by_host.items():
                self._deadlines.note(period.task_id, last + _allowance(tasks[period.task_id]))
                hosts[period.task_id][host] = last
        return dict(hosts)

    def _replaced_hosts(self, pulses: list[_Pulse]) -> set[tuple[int, str]]:
        """A host that an override lists is never replaced."""
        silent = [
            (one, HostsWanted(one.task.summary.id, one.tick - 4 * _allowance(one.task), one.tick))
            for one in pulses
            if one.host and one.is_silent and not one.task.known.policy.listed_hosts
        ]
        earlier = runs_by_host({period for _, period in silent})
        return {
            (period.task_id, one.host)
            for one, period in silent
            if was_replaced(
                Heartbeat(one.task.key.name, one.host, one.tick),
                _allowance(one.task),
                earlier.get(period, {}),
                self._ticking.get(period.task_id, {}),
            )
        }


def _allowance(task: ReportingTask) -> float:
    return task.limits.scheduler_stopped_after
