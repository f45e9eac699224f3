"""What the demo's made-up tasks do on each day.

Day 0 is the last day whose nightly runs are over when the demo starts. Its troubles repeat on
every later day, so the same problems are open whenever the demo starts and however long it runs.
"""

import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from random import Random
from typing import Any

from truant.judge.schedules.schedule import parse_schedule
from truant.judge.times import DAY

CONFIG = Path(__file__).with_name("seeded.toml")
FIRST_DAY = -27
MINUTE, HOUR = 60, 3600
OUTAGE = (-17 * DAY + 14 * HOUR, -17 * DAY + 14.75 * HOUR)
"""When Truant itself was down, in seconds from the start of day 0."""
_NIGHT_ENDS = 5 * HOUR


@dataclass(frozen=True, slots=True)
class Run:
    host: str
    minutes: float
    metrics: dict[str, int] = field(default_factory=dict)
    state: str | None = "succeeded"
    """None if no report of it arrives."""
    error: str = ""
    delay: float = 2
    """Seconds from its due time to its start."""
    is_trouble: bool = False
    acknowledged_after: float | None = None
    """Seconds after its due time at which someone acknowledges the task's problem."""


@dataclass(frozen=True, slots=True)
class DueRun:
    service: str
    task: str
    due: float
    run: Run

    @property
    def end(self) -> float:
        return self.due + self.run.delay + round(self.run.minutes * MINUTE, 1)

    def events(self) -> list[dict[str, Any]]:
        """Its reports, as a job would post them."""
        run, run_id = self.run, f"seeded-{self.due:.0f}"
        shared: dict[str, Any] = {"task": self.task, "run_id": run_id, "host": run.host}
        start = shared | {"state": "started", "occurred_at": self.due + run.delay}
        end = shared | {"state": run.state, "occurred_at": self.end, "error": run.error}
        if run.state == "succeeded":
            end["metrics"] = run.metrics
        if run.state == "skipped":
            return [end | {"intended": True, "message": "Nothing new to export"}]
        end["usage"] = {"cpu_seconds": round(0.6 * run.minutes * MINUTE)}
        return [start, end] if run.state else []


def start_of_day_zero(now: float) -> float:
    return (now - _NIGHT_ENDS) // DAY * DAY


def next_overlap(now: float) -> float:
    """A moment at which the next backup and vacuum will both be running."""
    return ((now - HOUR) // DAY + 1) * DAY + 1.5 * HOUR


def runs_of_day(day: int, day_zero: float) -> list[DueRun]:
    """The same runs for the same `day`, whatever its date."""
    midnight, runs = day_zero + day * DAY, []
    for task in tomllib.loads(CONFIG.read_text())["tasks"]:
        name, schedule = task["name"], parse_schedule(task["schedule"], "UTC", "cron", None)
        for due in schedule.between(midnight - 1, midnight + DAY - 1, 24):
            hour = int((due - midnight) // HOUR)
            run = _TASKS[name](day, Random(f"{name} {day} {hour}"))
            run = replace(run, **_MISHAPS.get((name, day, hour), {}))
            runs.append(DueRun(task["service"], name, due, run))
    return runs


def _backup(day: int, random: Random) -> Run:
    """Falls from about 900,000 rows to 3, and still succeeds."""
    run = Run("db-1", random.uniform(38, 44), {"rows": random.randint(850_000, 940_000)})
    return run if day < 0 else replace(run, metrics={"rows": 3}, is_trouble=True)


def _vacuum(day: int, random: Random) -> Run:
    """Starts during the backup, on the same host, and is on course to outgrow its hour."""
    return Run("db-1", 48 + 0.8 * min(day, 10) + random.uniform(-0.7, 0.7))


def _extract(day: int, random: Random) -> Run:
    if day >= 0:
        return _failure("etl-1", 'Permission denied for table "orders"')
    return Run("etl-1", random.uniform(18, 23), {"rows": random.randint(41_000, 48_000)})


def _load(day: int, random: Random) -> Run:
    """Succeeds on the day before's files when the extract has failed."""
    rows = random.randint(41_000, 48_000)
    return Run("etl-2", random.uniform(11, 14), {"rows": rows}, is_trouble=day >= 0)


def _forecast(day: int, random: Random) -> Run:
    if day >= 0:
        return _failure("etl-2", "Today's extract was not found")
    return Run("etl-2", random.uniform(15, 19))


def _import_clicks(day: int, random: Random) -> Run:
    """Breaks its assertion, by too little for a learned range to notice."""
    rows = random.randint(1400, 1900) if day < 0 else 640
    return Run("etl-1", random.uniform(6, 8), {"rows": rows}, is_trouble=day >= 0)


def _export(day: int, random: Random) -> Run:
    return Run("api-1", random.uniform(2, 3), {"rows": random.randint(2600, 3400)})


def _failure(host: str, error: str) -> Run:
    return Run(host, 1.5, state="failed", error=error, is_trouble=True)


_TASKS: dict[str, Callable[[int, Random], Run]] = {
    "backup": _backup,
    "vacuum": _vacuum,
    "extract": _extract,
    "load": _load,
    "forecast": _forecast,
    "clicks:import": _import_clicks,
    "export": _export,
}
_TROUBLE = {"is_trouble": True}
_FAILED = _TROUBLE | {"state": "failed", "error": "The partner's SFTP server closed the connection"}
# By task, day and hour. They give the export's record each of the six outcomes.
_MISHAPS: dict[tuple[str, int, int], dict[str, Any]] = {
    ("export", -22, 9): _TROUBLE | {"delay": 11 * MINUTE},
    ("export", -17, 14): {"state": None},  # Lost in the outage.
    ("export", -12, 10): _FAILED | {"acknowledged_after": 14 * MINUTE},
    ("export", -12, 11): _FAILED,
    ("export", -8, 3): {"state": "skipped", "minutes": 0},
    ("export", -4, 16): _TROUBLE | {"state": None, "acknowledged_after": 11 * MINUTE},
}
