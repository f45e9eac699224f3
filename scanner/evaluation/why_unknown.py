"""Chooses the one reason that an unknown task shows, and since when it counts as unknown."""

from collections.abc import Mapping

from scanner.sources.catalog import KnownTask
from scanner.sources.metrics import SOURCES
from truant.judge import reasons
from truant.judge.facts import TaskFacts
from truant.judge.needs import Fact

# Reports can carry any fact. What a task's own reports leave out is in its facts, as `lacks`.
_SUPPLIED = {source.name: source.supplies for source in SOURCES}


def with_unmet_thresholds(because: str, task: KnownTask, facts: Mapping[str, TaskFacts]) -> str:
    """The task's reason, once thresholds that none of its sources can serve are considered.

    `because` is its reason otherwise, if it has one. An unmet threshold stands until somebody
    acts, so it outranks the reasons that come and go: each change would end and repeat its notice.
    """
    if because and _is_own_fault(because):
        return because
    # Until a task has run, nobody knows what it will report.
    if not (task.observed.last_start or any(told.last_start for told in facts.values())):
        return because
    unmet = [
        need
        for need in task.policy.needs
        if not any(_supplies(source, told, need.fact) for source, told in facts.items())
    ]
    return reasons.unmet_thresholds(unmet) if unmet else because


def _supplies(source: str, told: TaskFacts, fact: Fact) -> bool:
    if source not in _SUPPLIED:
        return fact not in told.lacks
    if fact not in _SUPPLIED[source]:
        return False
    if fact is Fact.DURATIONS and told.last_success:
        # A metric source times a success only if it saw enough of the run.
        success = told.runs.last_success if told.runs else None
        return success is not None and success.duration is not None
    return True


def reason_and_start(
    because: str, task: KnownTask, facts: Mapping[str, TaskFacts], now: float
) -> tuple[str, float]:
    """What to store for a task that is now unknown: the reason, and since when."""
    before, since = task.observed.unknown_because, task.observed.unknown_since
    if since is None:
        told = (one.unseen_since for one in facts.values() if one.unseen_since)
        return because, min(told, default=now)
    if not reasons.is_told_elsewhere(because):
        # The time in which another fault hid the task says nothing of how long this one has lasted.
        is_new_fault = reasons.is_told_elsewhere(before) or (
            because != before and any(map(reasons.is_unmet_threshold, (before, because)))
        )
        return because, now if is_new_fault else since
    was_blind_spot = now >= since + task.policy.thresholds.silent_after
    if reasons.is_connection_down(because) and was_blind_spot and _is_own_fault(before):
        return before, since  # A failed poll is no sign that the earlier fault is over.
    return because, since


def _is_own_fault(reason: str) -> bool:
    """Whether it lasts, and no other issue or notice tells of it."""
    return not (reasons.is_told_elsewhere(reason) or reasons.is_passing(reason))
