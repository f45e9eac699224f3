"""A service's scheduler has stopped ticking, so the tasks that depend on it cannot run."""

from collections.abc import Mapping, Sequence

from truant.judge.endings import RECOVERED, Ending, end_in_lanes
from truant.judge.evidence import Case, Explanation, IssueEvidence, Moment, Phrases, Proposal
from truant.judge.facts import UNSEEN, Heartbeat, LastRun, ServiceFacts
from truant.judge.times import from_iso, iso
from truant.judge.verdicts import CLEAR, UNKNOWN, Verdict


def has_run_since(tick: float, allowance: float, last_start: float) -> bool:
    """Whether a task began too long after a scheduler's last tick for that one to have started it.

    A scheduler lives on for up to one period after its last tick. The period is not always known,
    so half the allowance stands for it: 90 seconds by default, for a tick each minute.
    """
    return last_start > tick + allowance / 2


class Evidence(IssueEvidence, reads=ServiceFacts):
    last_tick: Moment
    allowed_seconds: float
    heartbeat: str = ""
    """The task that has been silent longest. Blank if the tick comes from a gauge."""
    host: str = ""
    also_stopped: str = ""
    """The other heartbeats that have stopped, in words."""
    last_tick_of_those: Moment | None = None
    hosts_still_ticking: Sequence[str] = ()
    hosts_back_since: Mapping[str, str | None] | None = None
    """When each of those came back, if it had stopped too."""

    critical = True
    finding = "The scheduler has stopped."
    resolved_until = "the scheduler has ticked"
    advice = (
        "Start the scheduler again: its cron entry, timer or container. "
        "The tasks that it starts cannot run until it ticks."
    )

    @classmethod
    def judge(cls, case: Case[ServiceFacts]) -> Verdict:
        facts = case.facts
        if (tick := facts.last_tick) is UNSEEN:
            return UNKNOWN
        # A poll of metrics applies the same limit before it has facts, in `ServiceView.stopped`.
        allowed = facts.allowance or case.limits.scheduler_stopped_after
        if tick is None or not case.passed(tick + allowed):
            return CLEAR
        first, *others = facts.silent_heartbeats or [Heartbeat("", "", tick)]
        evidence = cls(
            tick,
            allowed,
            first.task,
            first.host,
            ", ".join(_in_words(other.task, other.host) for other in others),
            max((other.last_tick for other in others), default=None),
            list(facts.ticking_hosts),
            cls.from_details(facts.last_stop)._hosts_back(facts) if facts.last_stop else None,
        )
        stopped = {_in_words(one.task, one.host): one.last_tick for one in facts.silent_heartbeats}
        return evidence.holds(since=tick, anchor=tick, occurrences=stopped)

    def may_have_stopped(self, task: LastRun) -> bool:
        """Whether a task that last ran then and there may depend on a scheduler that stopped."""
        tick = max(self.last_tick, self.last_tick_of_those or 0)
        host_ticks = task.host in self.hosts_still_ticking
        return not (host_ticks or has_run_since(tick, self.allowed_seconds, task.began))

    def host_back_since(self, task: LastRun) -> float:
        """When the task's host came back while another stayed stopped, or 0."""
        return from_iso((self.hosts_back_since or {}).get(task.host)) or 0

    def _hosts_back(self, facts: ServiceFacts) -> dict[str, str | None]:
        """The next value of `hosts_back_since`, given newer facts about the same stop."""
        known = self.hosts_back_since or {}
        return {
            host: known.get(host) or iso(facts.as_of)
            for host in facts.ticking_hosts
            if host in known or host not in self.hosts_still_ticking
        }

    @property
    def follows_schedule(self) -> bool:
        return True

    def ending(self, facts: ServiceFacts, anchor: float) -> Ending | None:
        has_ticked = facts.last_tick is not UNSEEN and (facts.last_tick or 0) > anchor
        return end_in_lanes(facts.stopped_hosts) or (RECOVERED if has_ticked else None)

    def explain(self, say: Phrases) -> Explanation:
        expected = f"The scheduler ticks at least every {say.span(self.allowed_seconds)}"
        who = f"heartbeat {_in_words(self.heartbeat, self.host)}" if self.heartbeat else "scheduler"
        others = f". Also stopped: {self.also_stopped}" if self.also_stopped else ""
        return Explanation(expected, f"The {who} {say.last('ticked', self.last_tick)}{others}")

    def holds_under(self, new: Proposal) -> bool:
        return new.now - self.last_tick > new.limits.scheduler_stopped_after


def _in_words(heartbeat: str, host: str) -> str:
    return f'"{heartbeat}" on host {host}' if host else f'"{heartbeat}"'
