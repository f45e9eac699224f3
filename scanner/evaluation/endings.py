"""Works out why a problem has ended, so that only a good run is called a recovery.

A rule may say why it is clear. Otherwise the first of these that applies is the reason:

1. A run that would have ended the problem under the old thresholds too.
2. A change of a threshold or of the schedule that is enough to end it.
3. Whatever else the task's runs show.
4. A change of a threshold that may have ended it.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Any, Literal

from issues.models import Issue
from scanner.sources.catalog import CatalogSnapshot, KnownTask
from scanner.sources.reading import Reading
from truant.catalog.authors import ENABLED, HOSTS, SCHEDULE, WHOLE_OVERRIDE, Authors
from truant.catalog.models import Task
from truant.catalog.ownership import Owners
from truant.db.bulk import among
from truant.judge.endings import LAPSED, Ending, Reason, done_by, retired_by
from truant.judge.evidence import Proposal
from truant.judge.facts import ServiceKey, TaskKey
from truant.judge.policy import TaskPolicy
from truant.judge.rules import judge_service, judge_task
from truant.judge.thresholds import THRESHOLDS, Thresholds, Value
from truant.judge.times import DAY
from truant.judge.verdicts import Details, State
from truant.runs.uptime import has_stepped_since


class Endings:
    def __init__(self, catalog: CatalogSnapshot, readings: Sequence[Reading]) -> None:
        self._catalog, self._readings = catalog, readings
        self._stored_forms: dict[Thresholds, dict[str, Value]] = {}

    def judged_under(self, key: TaskKey | ServiceKey, details: Details) -> dict[str, Value]:
        """The value for `Issue.judged_under`, while a problem with this evidence holds."""
        limits = self._catalog.policy_for(_subject(key, details)).thresholds
        if limits not in self._stored_forms:
            values = {name: getattr(limits, name) for name in THRESHOLDS}
            self._stored_forms[limits] = {
                name: list(value) if isinstance(value, tuple) else value
                for name, value in values.items()
                if value != THRESHOLDS[name].default
            }
        return self._stored_forms[limits]

    def of(self, issue: Issue, key: TaskKey | ServiceKey) -> Ending:
        """Why this issue, which held until now, is clear."""
        subject = _subject(key, issue.details)
        task, policy = self._catalog.tasks.get(subject), self._catalog.policy_for(subject)
        if task and not issue.task_id and (unwatched := self._heartbeat_unwatched(subject, task)):
            return unwatched
        by_facts = self._by_facts(issue, key)
        if by_facts and by_facts.reason is Reason.LANE_FORGOTTEN:
            return by_facts
        if by_facts and by_facts.reason is Reason.THRESHOLD_CHANGED:
            # The lanes show that a host is no longer expected, but not who chose that.
            author = self._authors.latest(subject, [HOSTS, WHOLE_OVERRIDE])
            return done_by(author.by if author else "", by_facts.reason, by_facts.note)
        old = policy.thresholds if issue.judged_under is None else Thresholds(**issue.judged_under)
        changed = [n for n in THRESHOLDS if getattr(old, n) != getattr(policy.thresholds, n)]
        decisive = [name for name in changed if self._is_enough(name, old, policy, issue)]
        if decisive and by_facts and self._needed_no_change(by_facts, issue, key, old):
            return by_facts
        possible = [name for name in changed if name in issue.evidence.also_depends_on]
        return (
            self._by_thresholds(subject, decisive, old, policy.thresholds)
            or self._by_schedule(issue, subject, task)
            or by_facts
            or self._by_thresholds(subject, possible, old, policy.thresholds)
            or LAPSED
        )

    def is_undone_by_clock(self, issue: Issue, key: TaskKey | ServiceKey) -> bool:
        """Whether a problem that has lapsed has only lost its age, by a step of Truant's clock.

        The rule will hold again once enough time has passed anew. That is given a day.
        """
        # A step shifts due times against the outages, so a miss may even seem excused. The step may
        # have come before the miss, since undoing one exactly leaves no later trace.
        if issue.evidence.is_excused_by_outages and has_stepped_since(self._catalog.now - DAY):
            return True
        if self._catalog.now > issue.since.timestamp() + DAY:
            return False
        limits = self._catalog.policy_for(_subject(key, issue.details)).thresholds
        now = Proposal(limits, limits, self._catalog.now, THRESHOLDS.keys(), issue.anchors)
        holds_under = issue.evidence.holds_under
        return holds_under(now._replace(now=math.inf)) and not holds_under(now)

    def disabled(self, key: TaskKey) -> Ending:
        author = self._authors.latest(key, [ENABLED, WHOLE_OVERRIDE])
        note = "Judging was turned off with an override"
        return done_by(author.by if author else "", Reason.DISABLED, note)

    def _heartbeat_unwatched(self, key: TaskKey, task: KnownTask) -> Ending | None:
        if task.retired is not None:
            return retired_by(task.retired_by, f"Its heartbeat {key.name}")
        return None if task.policy.enabled else self.disabled(key)

    def _is_enough(self, name: str, old: Thresholds, policy: TaskPolicy, issue: Issue) -> bool:
        """Whether this one threshold's new value makes the evidence harmless."""
        new = replace(old, **{name: getattr(policy.thresholds, name)})
        before = Proposal(old, old, self._catalog.now, THRESHOLDS.keys(), issue.anchors)
        holds_under = issue.evidence.holds_under
        return holds_under(before) and not holds_under(before._replace(limits=new))

    def _by_thresholds(
        self, key: TaskKey, names: list[str], old: Thresholds, new: Thresholds
    ) -> Ending | None:
        if not names:
            return None
        changes = []
        for name in names:
            before, after = (THRESHOLDS[name].format(getattr(one, name)) for one in (old, new))
            changes.append(f"{name} was changed from {before} to {after}")
        author = self._authors.latest(key, [*names, WHOLE_OVERRIDE])
        note = f"The threshold {' and '.join(changes)}"
        return done_by(author.by if author else "", Reason.THRESHOLD_CHANGED, note)

    def _by_schedule(self, issue: Issue, key: TaskKey, task: KnownTask | None) -> Ending | None:
        if task is None or not issue.evidence.follows_schedule:
            return None
        if self._has_moved(key, "last_start"):
            return None  # It has just run, and may have declared a new schedule as it did.
        author = self._authors.latest(key, [SCHEDULE])
        if author is None or author.at < issue.since:
            return None
        return done_by(author.by, Reason.SCHEDULE_CHANGED, "Its schedule was changed or removed")

    def _by_facts(self, issue: Issue, key: TaskKey | ServiceKey) -> Ending | None:
        for source, facts in self._facts(issue, key).items():
            if ending := issue.evidence.ending(facts, issue.anchors[source] or 0):
                return ending
        return None

    def _needed_no_change(
        self, by_facts: Ending, issue: Issue, key: TaskKey | ServiceKey, old: Thresholds
    ) -> bool:
        """Whether the runs alone have ended the problem, although a threshold changed too."""
        judge: Any = judge_task if issue.task_id else judge_service
        verdicts = (judge(facts, old).get(issue.kind) for facts in self._facts(issue, key).values())
        if any(verdict and verdict.state is State.HOLDS for verdict in verdicts):
            return False
        # A source leaves out facts that the new thresholds do not need, so a clear verdict under
        # the old ones is not yet proof of a good run.
        subject = _subject(key, issue.details)
        if by_facts.reason is not Reason.RECOVERED or subject not in self._catalog.tasks:
            return True
        return self._has_moved(subject, "last_start" if subject.is_queue else "last_success")

    def _facts(self, issue: Issue, key: TaskKey | ServiceKey) -> dict[str, Any]:
        """By source, from those that saw the problem."""
        found = {}
        for reading in self._readings:
            told: Mapping[Any, Any] = reading.tasks if issue.task_id else reading.services
            if key in told and reading.source in issue.anchors:
                found[reading.source] = told[key]
        return found

    def _has_moved(self, key: TaskKey, moment: Literal["last_start", "last_success"]) -> bool:
        """Whether a source shows a later one than when the task was last judged."""
        before = getattr(self._catalog.tasks[key].observed, moment) or 0
        shown = (getattr(r.tasks[key], moment) or 0 for r in self._readings if key in r.tasks)
        return max(shown, default=0) > before

    @cached_property
    def _authors(self) -> Authors:
        """Most evaluations end no problem by a setting, and never read these."""
        tasks = self._catalog.task_ids
        owners = cache(Owners.load)
        names = Task.objects.filter(among("pk", tasks)).values("name")
        return Authors(names, lambda service: owners().team_id_of(service))


def _subject(key: TaskKey | ServiceKey, details: Details) -> TaskKey:
    """The task whose settings apply. A service has those of its heartbeat, or of no name."""
    return key if isinstance(key, TaskKey) else TaskKey(*key, str(details.get("heartbeat", "")))
