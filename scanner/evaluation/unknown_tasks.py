"""The blind spots and notices for tasks that have been unknown for longer than `silent_after`."""

from collections import defaultdict
from dataclasses import replace

from issues.blindness import UnknownTask, names_of, spots_of_unknown, unknown_by_reason
from issues.faults import Fault
from issues.models import BlindSpot
from issues.spot_recording import teams_of_services
from issues.spots import CRASH_TOPIC, UNKNOWN, Spot, topic_of
from truant.catalog.models import Severity, Task
from truant.judge import reasons
from truant.judge.policy import Policy
from truant.judge.times import as_datetime

OWNER = "tasks"
_NAMED_IN_NOTICE = 20
_UNMET_ADVICE = (
    " Have the job report that, or take the threshold off these tasks: an override can turn off "
    "what the defaults turn on."
)


class UnknownTasks:
    """Every task that is unknown, by reason."""

    def __init__(self, policy: Policy, now: float) -> None:
        self._by_reason = unknown_by_reason(Task.objects.all(), policy, now)

    def spots(self) -> list[Spot]:
        return [
            replace(spot, owner=OWNER)
            for because, tasks in self._by_reason.items()
            for spot in spots_of_unknown(because, tasks)
        ]

    def faults(self) -> list[Fault]:
        """One for each reason, in however many services, unless another fault explains it."""
        own = {because for because in self._by_reason if not reasons.is_told_elsewhere(because)}
        after_crash = own & {reasons.NO_SOURCE, reasons.METRICS_UNREAD}
        if after_crash and BlindSpot.objects.filter(topic__startswith=CRASH_TOPIC).exists():
            own -= after_crash
        faults = [_fault(because, self._by_reason[because]) for because in sorted(own)]
        return [*faults, *self._faults_of_teams()]

    def _faults_of_teams(self) -> list[Fault]:
        """A team is not told of connections, crashes or exporters, only of what they hide."""
        hidden = {
            because: tasks
            for because, tasks in self._by_reason.items()
            if not reasons.is_told_to_its_team(because)
        }
        teams = teams_of_services({task.service_id for some in hidden.values() for task in some})
        shares = defaultdict(list)
        for because, tasks in hidden.items():
            for task in (task for task in tasks if task.service_id in teams):
                shares[because, teams[task.service_id]].append(task)
        return [_fault(because, tasks).for_team(team) for (because, team), tasks in shares.items()]


def _fault(because: str, tasks: list[UnknownTask]) -> Fault:
    # It names even those that have not lasted yet, so that they need no notice of their own.
    newest_first = sorted(tasks, key=lambda task: (-task.since, task.key))
    subject = names_of(newest_first, 1)
    advice = _UNMET_ADVICE if reasons.is_unmet_threshold(because) else ""
    lasting = [task.since for task in tasks if task.has_lasted]
    return Fault(
        topic=topic_of(UNKNOWN, because),
        owner=OWNER,
        severity=Severity.CRITICAL if reasons.is_connection_down(because) else Severity.WARNING,
        title=f"Truant is blind: it cannot judge {subject}",
        text=f"Cannot judge {names_of(newest_first, _NAMED_IN_NOTICE)}: {because}.{advice}",
        since=as_datetime(newest_first[-1].since),
        has_lasted=bool(lasting),
        spread_at=as_datetime(max(lasting)) if lasting else None,
    )
