"""Puts every source's facts before the judge, and works out each task's health and deadline."""

import logging
import math
from collections.abc import Mapping

from scanner.evaluation.changes import Change, IssueChanges
from scanner.evaluation.endings import Endings
from scanner.evaluation.stopped_schedulers import StoppedSchedulers
from scanner.evaluation.why_unknown import reason_and_start, with_unmet_thresholds
from scanner.sources.catalog import (
    CatalogSnapshot,
    KnownService,
    KnownTask,
    Observed,
    ObservedService,
)
from scanner.sources.inputs import source as inputs
from scanner.sources.reading import Reading
from scanner.sources.reports.tasks import SOURCE as REPORTS
from truant.catalog.models import Health
from truant.judge import reasons
from truant.judge.endings import Ending, Reason, retired_by
from truant.judge.facts import UNSEEN, ServiceFacts, ServiceKey, TaskFacts, TaskKey
from truant.judge.fresh_start import without_old_problems
from truant.judge.hindsight import past_episodes, past_episodes_of_metrics
from truant.judge.inputs import InputFacts
from truant.judge.kinds import Kind
from truant.judge.rules import (
    Verdicts,
    by_kind,
    is_retired,
    judge_inputs,
    judge_service,
    judge_task,
)
from truant.judge.verdicts import UNKNOWN, State, Verdict, combine

# A task whose issue has changed is judged again after this many seconds, because its facts depend
# on its issues (resolving one dismisses a hung run), and a threshold may have changed meanwhile.
_SECOND_LOOK = 1.0
# Facts can lag the clock, so a deadline may be past already. Waiting a little avoids a busy loop.
_SHORTEST_WAIT = 0.1
_UNLISTED = Ending(Reason.RETIRED, "It was retired, having left its schedule")
logger = logging.getLogger(__name__)


class Judgement:
    def __init__(self, catalog: CatalogSnapshot, readings: list[Reading]) -> None:
        self.tasks: list[Change] = []
        self.services: list[Change] = []
        self.tasks_judged = 0
        self._catalog = catalog
        # Only these sources set deadlines. The facts of metrics stand still until the next poll.
        self._live_sources = {r.source: r.deadlines for r in readings if r.deadlines is not None}
        self._endings = Endings(catalog, readings)
        self._hindsight = {pk: found for r in readings for pk, found in r.hindsight.items()}
        self._stopped = StoppedSchedulers()
        self._issues = IssueChanges(catalog, self._endings)
        self.has_folds = self._issues.has_folds
        self._inputs = inputs.Inputs(catalog, readings, self._issues.holding(Kind.STALE_INPUT))

        services = {}
        for service, known in catalog.services.items():
            told = {r.source: r.services[service] for r in readings if service in r.services}
            services[known.id] = self._judge_service(service, known, told)
        self._stopped.read_last_runs(catalog.tasks.values())
        for key, task in catalog.tasks.items():
            facts = {r.source: r.tasks[key] for r in readings if key in r.tasks}
            change = self._consider_task(key, task, facts)
            if not change.retired:
                services[task.service_id].retired = False
            self._keep_if_changed(change, self.tasks)
        for change in services.values():
            self._keep_if_changed(change, self.services)

    def _keep_if_changed(self, change: Change, changes: list[Change]) -> None:
        now, known = self._catalog.now, change.known
        deadline = min(change.deadline, now + _SECOND_LOOK) if change.events else change.deadline
        if deadline < math.inf:
            judge_at = deadline if deadline >= now else now + _SHORTEST_WAIT
            change.observed = change.observed._replace(judge_at=judge_at)
        was_retired = known.retired is not None
        has_news = change.events or change.judged_failures
        if has_news or change.observed != known.observed or change.retired != was_retired:
            changes.append(change)

    def _judge_service(
        self, key: ServiceKey, known: KnownService, facts: Mapping[str, ServiceFacts]
    ) -> Change:
        ticks = [f.last_tick for f in facts.values() if isinstance(f.last_tick, float | int)]
        retired = known.retired is not None and max(ticks, default=0) <= known.retired
        last_tick = max(ticks, default=known.observed.last_tick)
        change = Change(known, retired, ObservedService(last_tick))
        if retired:
            self._issues.end_all(change, retired_by(""))
            return change
        limits = self._catalog.policy.for_service(key)
        verdicts = {source: judge_service(told, limits) for source, told in facts.items()}
        self._take_in(change, key, verdicts)
        self._issues.note_lost_sight(change, {})
        self._stopped.note(known.id, facts.values(), verdicts.values())
        return change

    def _consider_task(
        self, key: TaskKey, task: KnownTask, facts: Mapping[str, TaskFacts]
    ) -> Change:
        if task.retired is not None and not _shows_new_activity(task, facts):
            return self._set_aside(task, task.observed, Health.RETIRED, retired_by(task.retired_by))
        seen = _observe(task.observed, facts)
        if seen.unlisted_since and _has_left_for_good(task, facts):
            return self._set_aside(task, seen, Health.RETIRED, _UNLISTED)
        if not task.policy.enabled:
            has_issues = self._issues.has_issues(task)
            ending = self._endings.disabled(key) if has_issues else Ending(Reason.DISABLED)
            return self._set_aside(task, seen, Health.DISABLED, ending)
        if task.judged_from:
            facts = {
                source: without_old_problems(told, task.judged_from, task.back_at)
                for source, told in facts.items()
            }
            if max(seen.last_start or 0, seen.last_success or 0) <= task.judged_from:
                seen = seen._replace(health=Health.WAITING.value)

        self.tasks_judged += bool(facts)
        change = Change(task, False, seen)
        try:
            because = self._judge_task(change, key, task, facts)
            if task.policy.needs and not key.is_queue:
                because = with_unmet_thresholds(because, task, facts)
            if input_facts := self._inputs.facts(task):
                self._judge_inputs(change, key, task, input_facts)
                if not because and self._inputs.has_unknown_upstream(task):
                    because = reasons.UNKNOWN_UPSTREAM
        except Exception:
            logger.exception("Judging %r failed", key)
            because = "judging failed; the log has the details"
        if because:
            self._mark_unknown(change, task, because, facts)
        self._issues.note_lost_sight(change, facts)
        if change.has_problem:
            change.observed = change.observed._replace(health=Health.PROBLEM.value)
        return change

    def _judge_task(
        self, change: Change, key: TaskKey, task: KnownTask, facts: Mapping[str, TaskFacts]
    ) -> str:
        """Returns why the task is unknown, if it is."""
        if not facts:
            return "" if task.observed.last_start is None else reasons.NO_SOURCE
        stopped, back_since, excuse = self._stopped.state_for(task, facts)
        stopped = stopped and not key.is_queue
        verdicts = {
            source: judge_task(told, task.policy.thresholds, stopped, back_since)
            for source, told in facts.items()
        }
        if task.id in self._hindsight and REPORTS in verdicts:
            self._look_back(change, task, verdicts[REPORTS][Kind.FAILING])
        for source, told in facts.items():
            if told.measured:
                past = past_episodes_of_metrics(source, told, task.policy.thresholds)
                change.past_episodes = [*change.past_episodes, *past]
        for deadlines in self._live_sources.values():
            change.deadline = min(change.deadline, deadlines.get(task.id, math.inf))
        states = self._take_in(change, key, verdicts)
        if State.UNKNOWN not in states or not _any_unknown(verdicts):
            return ""
        if stopped:
            return excuse
        if given := [told.unseen_because for told in facts.values() if told.unseen_because]:
            return given[0]
        # With every fact seen, `missed` is unknown only while a scheduler has time to catch up.
        if any(kinds[Kind.MISSED] is UNKNOWN for kinds in verdicts.values()):
            return excuse or reasons.SCHEDULER_JUST_BACK
        return ""  # A threshold lacks its fact, which `with_unmet_thresholds` puts into words.

    def _judge_inputs(
        self, change: Change, key: TaskKey, task: KnownTask, facts: InputFacts
    ) -> None:
        verdicts = judge_inputs(facts, task.policy.thresholds, self._catalog.now)
        change.deadline = min(change.deadline, verdicts.changes_at)
        self._take_in(change, key, {inputs.SOURCE: verdicts})

    def _look_back(self, change: Change, task: KnownTask, failing: Verdict) -> None:
        found = self._hindsight[task.id]
        limits, resolved_at = task.policy.thresholds, self._issues.failure_resolved_at(task)
        change.past_episodes = list(past_episodes(REPORTS, found.streaks, limits, resolved_at))
        # While the verdict is unknown, the current failures have not really been judged.
        current = [] if failing.state is State.UNKNOWN else found.current
        change.judged_failures = found.past + current

    def _mark_unknown(
        self, change: Change, task: KnownTask, because: str, facts: Mapping[str, TaskFacts]
    ) -> None:
        now = self._catalog.now
        because, since = reason_and_start(because, task, facts, now)
        change.observed = change.observed._replace(
            health=Health.UNKNOWN.value, unknown_since=since, unknown_because=because
        )
        if (becomes_blind_spot := since + task.policy.thresholds.silent_after) > now:
            change.deadline = min(change.deadline, becomes_blind_spot)

    def _take_in(
        self, change: Change, key: TaskKey | ServiceKey, verdicts: Mapping[str, Verdicts]
    ) -> set[State]:
        """Adds what follows from each source's verdicts to `change`, and returns their states."""
        for source, kinds in verdicts.items():
            if kinds.changes_at < change.deadline and source in self._live_sources:
                change.deadline = kinds.changes_at
        states = {verdict.state for kinds in verdicts.values() for verdict in kinds.values()}
        if State.HOLDS in states or change.past_episodes or self._issues.has_issues(change.known):
            self._issues.add_verdicts(change, key, verdicts)
        return states

    def _set_aside(
        self, task: KnownTask, observed: Observed, health: Health, ending: Ending
    ) -> Change:
        observed = observed._replace(
            health=health.value, unknown_since=None, unknown_because="", judge_at=None
        )
        change = Change(task, health == Health.RETIRED, observed)
        if found := self._hindsight.get(task.id):
            change.judged_failures = found.past + found.current
        self._issues.end_all(change, ending)
        return change


def _any_unknown(verdicts: Mapping[str, Verdicts]) -> bool:
    return any(combine(by_source) is UNKNOWN for by_source in by_kind(verdicts).values())


def _observe(before: Observed, facts: Mapping[str, TaskFacts]) -> Observed:
    """The task's columns if nothing is wrong with it."""
    start, success = before.last_start, before.last_success
    due, interval = before.last_due, before.interval
    unlisted, skips = (None, 0) if facts else (before.unlisted_since, before.skip_count)
    for told in facts.values():
        start = max(start or 0, told.last_start or 0) or None
        success = max(success or 0, told.last_success or 0) or None
        due, interval = told.last_due or due, told.interval or interval
        unlisted, skips = told.unlisted_since or unlisted, max(skips, told.skip_count)
    health = "waiting" if start is None else "ok"
    sources = ",".join(facts) or before.sources
    return Observed(health, sources, None, "", unlisted, start, success, due, interval, skips)


def _shows_new_activity(task: KnownTask, facts: Mapping[str, TaskFacts]) -> bool:
    """Whether metrics bring a retired task back. A report does that as it is stored."""
    # A fast clock can date a run after the retirement, so it must also be one that we had not seen.
    seen_until = max(task.retired or 0, task.observed.last_start or 0)
    if any((told.last_start or 0) > seen_until for s, told in facts.items() if s != REPORTS):
        return True
    # Being listed counts only for a task that had left: one that a person retired may never have.
    return (
        task.observed.unlisted_since is not None
        and ",".join(facts) == task.observed.sources
        and all(told.unlisted_since is None and told.due is not UNSEEN for told in facts.values())
    )


def _has_left_for_good(task: KnownTask, facts: Mapping[str, TaskFacts]) -> bool:
    last_start = max((told.last_start or 0 for told in facts.values()), default=0)
    return any(
        is_retired(told, task.policy.thresholds) and last_start <= (told.unlisted_since or 0)
        for told in facts.values()
    )
