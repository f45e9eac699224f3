"""The schedules that tasks used to have, by which their past due times are counted."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any

from django.db import models

from truant.db.writes import insert_rows

SCHEDULE_FIELDS = ("schedule", "every", "timezone", "dialect")
"""The columns that hold a schedule, in a task as in a `FormerSchedule`."""
_SCHEDULE_OF = itemgetter(*SCHEDULE_FIELDS)


class FormerSchedule(models.Model):
    task = models.ForeignKey("catalog.Task", models.CASCADE, related_name="+")
    schedule = models.CharField(max_length=500, blank=True)
    every = models.FloatField(null=True)
    timezone = models.CharField(max_length=64)
    dialect = models.CharField(max_length=16)
    since = models.FloatField()
    until = models.FloatField(help_text="When it was replaced, or its task was retired")

    def __str__(self) -> str:
        return f"{self.schedule or self.every} until {self.until}"


def keep_former_schedules(tasks: Sequence[Any]) -> None:
    """For tasks that are being saved. Coming back from retirement also dates a schedule anew."""
    former = []
    for task in tasks:
        old = task.stored
        if (old.get("schedule") or old.get("every")) and task.is_edited("schedule_changed"):
            since = old["schedule_changed"] or old["created_at"].timestamp()
            until = old["retired_at"].timestamp() if old["retired_at"] else task.schedule_changed
            if until and since < until:
                former.append((task.pk, since, until, *_SCHEDULE_OF(old)))
    insert_rows(FormerSchedule, ("task_id", "since", "until", *SCHEDULE_FIELDS), former)
