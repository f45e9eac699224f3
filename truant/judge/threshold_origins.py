"""Where each of a task's thresholds comes from, for the pages that explain them."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from truant.judge.facts import TaskKey
from truant.judge.policy import OverrideRule, Policy
from truant.judge.thresholds import THRESHOLDS, Threshold, Value

_COMMON = ("missed_after", "overrun_after", "failure_threshold")
_COMMON_FOR_QUEUES = ("queue_backlog_after", "window")


class Layer(StrEnum):
    OVERRIDE = "Override"
    TASK = "Import, check-in or scheduler"
    DEFAULTS = "Defaults"
    BUILT_IN = "Built in"


class Candidate(NamedTuple):
    value: Value
    layer: Layer
    override: OverrideRule | None = None


@dataclass(frozen=True, slots=True)
class ThresholdOrigin:
    threshold: Threshold
    candidates: list[Candidate]
    """Every value that is set for the task, the strongest first. The last is the built-in one."""
    is_prominent: bool
    """It matters to most tasks, or it was set for this one."""

    @property
    def effective(self) -> Candidate:
        return self.candidates[0]

    @property
    def in_words(self) -> str:
        return self.threshold.format(self.effective.value)

    def without(self, override_id: int | None) -> Candidate:
        """What would apply if that override left the threshold unset."""
        return next(c for c in self.candidates if not c.override or c.override.id != override_id)


def threshold_origins(
    policy: Policy, key: TaskKey, own: Mapping[str, Value] | None
) -> list[ThresholdOrigin]:
    """Of each threshold that an override can set. `own` holds those that came with the task."""
    layers: list[tuple[Mapping[str, Value], Layer, OverrideRule | None]] = [
        *((rule.thresholds, Layer.OVERRIDE, rule) for rule in policy.applying_to(key)),
        (own or {}, Layer.TASK, None),
        (policy.changed_defaults, Layer.DEFAULTS, None),
    ]
    common, origins = _COMMON_FOR_QUEUES if key.is_queue else _COMMON, []
    for name, threshold in THRESHOLDS.items():
        if threshold.overridable:
            found = [
                Candidate(its[name], layer, rule) for its, layer, rule in layers if name in its
            ]
            found.append(Candidate(threshold.default, Layer.BUILT_IN))
            is_prominent = name in common or found[0].layer in (Layer.OVERRIDE, Layer.TASK)
            origins.append(ThresholdOrigin(threshold, found, is_prominent))
    return origins
