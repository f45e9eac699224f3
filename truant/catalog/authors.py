"""Who last changed each setting that verdicts depend on, to name them when that ends a problem."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from datetime import datetime
from typing import Any, NamedTuple

from django.db import connection, models

from truant.actors import MAX_ACTOR_NAME, Actor
from truant.db.writes import upsert_rows
from truant.judge.facts import TaskKey
from truant.judge.patterns import covers

SCHEDULE = "schedule"
ENABLED = "enabled"
HOSTS = "hosts"
WHOLE_OVERRIDE = "override"
"""An override was added, removed or moved, which can change any threshold of its tasks."""


class Setting(NamedTuple):
    """One setting of the tasks that fit a name or a pattern. A blank scope stands for all."""

    task: str
    service: str
    environment: str
    name: str
    """A threshold's name, or one of this module's constants."""
    team_id: int = 0
    """The team to whose services it is limited, or 0."""


class SettingAuthor(models.Model):
    """Each change replaces the last one's row, so the table does not grow with time."""

    task = models.TextField()
    service = models.TextField(blank=True)
    environment = models.TextField(blank=True)
    name = models.CharField(max_length=64)
    team_id = models.BigIntegerField(default=0, db_default=0)
    is_pattern = models.BooleanField(db_index=True)
    by = models.CharField(max_length=MAX_ACTOR_NAME, blank=True)
    at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=Setting._fields, name="one_setting_author")]

    def __str__(self) -> str:
        return f"{self.name} of {self.task}"


def record_authors(settings: Iterable[Setting], by: Actor, now: datetime) -> None:
    author = (str(by), connection.ops.adapt_datetimefield_value(now))
    rows = [(*one, "*" in one.task, *author) for one in sorted(set(settings))]
    columns = (*Setting._fields, "is_pattern", "by", "at")
    upsert_rows(SettingAuthor, columns, rows, key_size=len(Setting._fields))


class Authors:
    """The authors of the settings of some tasks, read in one statement."""

    def __init__(
        self, task_names: models.QuerySet[Any, Any], team_of: Callable[[str], int | None]
    ) -> None:
        self._team_of = team_of
        self._patterns: list[SettingAuthor] = []
        self._exact: dict[str, list[SettingAuthor]] = defaultdict(list)
        wanted = models.Q(is_pattern__in=[True]) | models.Q(task__in=task_names)
        for row in SettingAuthor.objects.filter(wanted):
            (self._patterns if row.is_pattern else self._exact[row.task]).append(row)

    def latest(self, key: TaskKey, names: Collection[str]) -> SettingAuthor | None:
        """The latest change to any of these settings that concerns the task."""
        changes = (
            row
            for row in (*self._exact.get(key.name, ()), *self._patterns)
            if row.name in names
            and covers(row.task, row.service, row.environment, key)
            and (not row.team_id or row.team_id == self._team_of(key.service))
        )
        return max(changes, key=lambda row: (row.at, row.pk), default=None)
