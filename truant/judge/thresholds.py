"""The one table of thresholds: each one's default, its meaning and the values it accepts.

The admin's forms, the config file and the judge all read this table.
"""

from collections.abc import Sequence
from dataclasses import Field, dataclass, field, fields
from enum import Enum
from typing import Any, get_args, get_origin

from truant.judge.durations import format_duration, parse_duration
from truant.judge.metrics.assertions import parse_assertions
from truant.judge.times import DAY, HOUR

Value = float | int | bool | Sequence[str] | None
OFF = "off"


class Unit(Enum):
    """What a threshold measures, which follows from the type of its field."""

    DURATION = float
    COUNT = int
    FLAG = bool
    ASSERTIONS = Sequence


def _threshold(
    default: Value, meaning: str, *, least: float = 1, overridable: bool = True, unset: str = OFF
) -> Any:
    about = {"meaning": meaning, "least": least, "overridable": overridable, "unset": unset}
    return field(default=default, metadata=about)


@dataclass(frozen=True, slots=True)
class Thresholds:
    """None means that the check is off, unless the field has another word for it."""

    missed_after: float = _threshold(300.0, "How late a start may be before the task is missed")
    overrun_after: float = _threshold(float(HOUR), "How long a run may take")
    failure_threshold: int = _threshold(1, "Failures in a row before the task is failing")
    skip_threshold: int = _threshold(
        3, "Skips in a row before the task is skipping; for gauges, only in an override"
    )
    deadline: float | None = _threshold(
        None, "How long after its due time a started run must have ended"
    )
    stalled_after: float | None = _threshold(None, "How long a run's progress may stand still")
    min_duration: float | None = _threshold(None, "A success that took less is too short")
    no_work_threshold: int | None = _threshold(
        None, "Successful runs in a row that may process no items"
    )
    require_completion: bool = _threshold(
        False, "A success must be confirmed by a completion record"
    )
    expect: Sequence[str] | None = _threshold(None, "Assertions about the metrics of each success")
    learn_ranges: bool = _threshold(
        True, "A success far outside what the task usually does is unusual"
    )
    max_attempts: int = _threshold(
        1, "Attempts after which a run has failed, where the job does not say"
    )
    count_misses: bool = _threshold(
        False, "Misses and overruns count toward the failure threshold; only for reports"
    )
    early_by: float | None = _threshold(
        None, "How early a start may be and still fill a due time", least=0, unset="auto"
    )
    lost_after: float = _threshold(
        float(DAY), "How long past its overrun an unfinished run is shown as lost"
    )
    keep_successful: float = _threshold(30.0 * DAY, "How long successful and skipped runs are kept")
    queue_backlog_after: float = _threshold(300.0, "How old a queue's oldest pending job may be")
    scheduler_stopped_after: float = _threshold(180.0, "How long a scheduler may go without a tick")
    silent_after: float = _threshold(300.0, "How long a service, store or task may go unseen")
    listed_within: float = _threshold(
        600.0, "A task is in the schedule if listed this close to the last tick"
    )
    retire_after: float = _threshold(
        float(DAY), "How long after leaving the schedule a task is retired"
    )
    streak_lookback: float = _threshold(7.0 * DAY, "How far back failures are searched for")
    window: float = _threshold(900.0, 'How far back "recently" reaches')
    max_failure_probes: int = _threshold(
        20, "Reads of failure history that one poll may make", overridable=False
    )

    def __post_init__(self) -> None:
        if self.expect is not None:  # JSON gives a list, which could not be hashed.
            object.__setattr__(self, "expect", tuple(self.expect))

    def is_last_attempt(self, attempt: int, final: bool | None) -> bool:
        """Whether no retry follows. `final` is what the job itself said, if it did.

        `FAILURE_CATEGORY` in `runs/evidence/streaks.py` asks the same in SQL.
        """
        return attempt >= self.max_attempts if final is None else final


@dataclass(frozen=True, slots=True)
class Threshold:
    """The description of one field of `Thresholds`, for parsing and showing its values."""

    name: str
    default: Value
    unit: Unit
    meaning: str
    least: float
    overridable: bool
    unset: str
    """The word for None, where that is the default."""

    @property
    def label(self) -> str:
        return self.name.replace("_", " ").capitalize()

    def parse(self, value: object) -> Value:
        """The stored form of what a person typed. Raises ValueError with the cause."""
        text = str(value).strip().lower()
        if self.unit is Unit.FLAG:
            if text not in ("true", "false"):
                raise ValueError(f'"{text[:40]}" is neither true nor false')
            return text == "true"
        if self.default is None and (OFF if text == "false" else text) == self.unset:
            return None
        if self.unit is Unit.ASSERTIONS:
            return parse_assertions(value) or None
        if self.unit is Unit.COUNT and not (text.isdecimal() and len(text) <= 6):
            raise ValueError(f'"{text[:40]}" is not a whole number from 1 to 999999')
        number = int(text) if self.unit is Unit.COUNT else parse_duration(value)
        if number < self.least:
            raise ValueError(f"must be at least {self.format(self.least)}")
        return number

    def format(self, value: Value) -> str:
        if value is None:
            return self.unset
        if isinstance(value, Sequence):
            return "; ".join(value)
        return format_duration(value) if self.unit is Unit.DURATION else str(value).lower()


def _describe(declared: Field[Any]) -> Threshold:
    value_type, *_ = get_args(declared.type) or [declared.type]  # `float | None` gives `float`.
    unit = Unit(get_origin(value_type) or value_type)
    default: Any = declared.default
    return Threshold(declared.name, default, unit, **declared.metadata)


THRESHOLDS = {declared.name: _describe(declared) for declared in fields(Thresholds)}
