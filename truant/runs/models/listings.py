"""The lists of entries that schedulers send with their heartbeats."""

from django.db import models

from truant.catalog.models import Task
from truant.runs.models.attempts import MAX_LABEL


class SchedulerList(models.Model):
    """What one process of a scheduler last listed. It is deleted once another takes its place."""

    heartbeat = models.ForeignKey(Task, models.CASCADE, related_name="+", db_index=False)
    name = models.CharField(max_length=MAX_LABEL, help_text="The same after a restart")
    process = models.CharField(max_length=MAX_LABEL)
    predecessor = models.CharField(max_length=MAX_LABEL, blank=True)
    first_heard = models.FloatField()
    last_heard = models.FloatField()
    has_stopped = models.BooleanField(default=False)
    listed_at = models.FloatField()
    entries = models.JSONField(default=dict, help_text="Each `Entry`, by the name of its task")
    empty_is_meant = models.BooleanField(default=False)
    lost = models.JSONField(
        null=True, help_text="The tasks that left the schedule when its scheduler lost all entries"
    )

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["heartbeat", "name", "process"], name="one_list")
        ]

    def __str__(self) -> str:
        return f"{self.name} {self.process}"
