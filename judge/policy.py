"""Which override wins a task, and the thresholds that follow from it."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from judge.facts import ServiceKey, TaskKey
from judge.thresholds import Thresholds, Value


def _as_regex(pattern: str) -> str:
    head, *rest = (re.escape(piece) for piece in pattern.split("*"))
    # Atomic groups keep a pattern with many stars from backtracking.
    middle = "".join(f"(?>.*?{piece})" for piece in rest[:-1])
    return head + middle + (f".*{rest[-1]}" if rest else "")


def matches(pattern: str, name: str) -> bool:
    """Whether the whole name fits a pattern in which `*` is the only wildcard."""
    return re.fullmatch(_as_regex(pattern), name, re.DOTALL) is not None


@dataclass(frozen=True, slots=True)
class OverrideRule:
    task: str
    service: str = ""
    environment: str = ""
    thresholds: Mapping[str, Value] = field(default_factory=dict)
    enabled: bool = True
    severity: str = ""
    runbook: str = ""
    cost_center: str = ""
    id: int | None = None


@dataclass(frozen=True, slots=True)
class TaskPolicy:
    """What applies to one task. `explicit` names the thresholds that were set for it."""

    thresholds: Thresholds
    explicit: frozenset[str] = frozenset()
    override: OverrideRule | None = None

    @property
    def enabled(self) -> bool:
        return self.override is None or self.override.enabled


class Policy:
    """The defaults and the overrides, in their listed order, indexed for many look-ups."""

    def __init__(self, defaults: Mapping[str, Value], overrides: Sequence[OverrideRule]) -> None:
        self.defaults = replace(Thresholds(), **defaults)  # type: ignore[arg-type]
        self.overrides = overrides
        self._plain = TaskPolicy(self.defaults)
        self._by_position = [self._combine({}, override) for override in overrides]
        self._exact: dict[tuple[str, str, str], int] = {}
        positions: dict[tuple[str, str], list[int]] = defaultdict(list)
        for position, rule in enumerate(overrides):
            if "*" in rule.task:
                positions[rule.service, rule.environment].append(position)
            else:
                self._exact.setdefault((rule.service, rule.environment, rule.task), position)
        self._patterns = {
            scope: (self._first_of(listed), listed) for scope, listed in positions.items()
        }

    def for_task(self, key: TaskKey, own: Mapping[str, Value] | None = None) -> TaskPolicy:
        """`own` holds thresholds that came with the task; an override beats them."""
        position = self._winner(key.service, key.environment, key.name)
        found = self._plain if position is None else self._by_position[position]
        return self._combine(own, found.override) if own else found

    def for_service(self, key: ServiceKey) -> Thresholds:
        """A service's own thresholds come from an override of `*`, all its tasks."""
        return self.for_task(TaskKey(key.name, key.environment, "")).thresholds

    def _winner(self, service: str, environment: str, name: str) -> int | None:
        if not self.overrides:
            return None
        scopes = ((service, environment), (service, ""), ("", environment), ("", ""))
        for scope in scopes:
            if (position := self._exact.get((*scope, name))) is not None:
                return position
        candidates = []
        for scope in scopes:
            if scope in self._patterns:
                regex, listed = self._patterns[scope]
                if (match := regex.match(name)) and match.lastindex:
                    candidates.append(listed[match.lastindex - 1])
        return min(candidates, default=None)

    def _first_of(self, positions: list[int]) -> re.Pattern[str]:
        """One regex whose matching group tells which pattern fitted first."""
        choices = (rf"{_as_regex(self.overrides[position].task)}\Z()" for position in positions)
        return re.compile("|".join(choices), re.DOTALL)

    def _combine(self, own: Mapping[str, Value], override: OverrideRule | None) -> TaskPolicy:
        values = {**own, **(override.thresholds if override else {})}
        return TaskPolicy(replace(self.defaults, **values), frozenset(values), override)  # type: ignore[arg-type]
