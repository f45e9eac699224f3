"""What judging needs of a task's history, kept so that it need not read the runs."""

from django.db import models
from django.db.models import F, Q

from truant.catalog.models import Task
from truant.runs.models.attempts import MAX_LABEL

_SUCCESS_BEGAN = "A success began then, and clears the failures that had ended. 0 if not known"


class Summary(models.Model):
    """What the scanner needs of a task's whole history. A moment of 0 means never.

    Whoever changes a task's attempts locks this row first.
    """

    task = models.OneToOneField(Task, models.CASCADE, primary_key=True, related_name="summary")
    horizon = models.FloatField(
        db_default=0,
        help_text="Runs that ended before this may have been removed, and no event brings one back",
    )
    last_start = models.FloatField(db_default=0, help_text="Of a scheduled run")
    last_skip = models.FloatField(db_default=0)
    last_ad_hoc = models.FloatField(db_default=0)
    last_ad_hoc_success = models.FloatField(db_default=0, help_text="When that run started")
    last_success = models.FloatField(db_default=0, help_text="Of a run that names no partition")
    last_failure = models.FloatField(db_default=0, help_text="Of a run that names no partition")
    success_began = models.FloatField(db_default=0, help_text=_SUCCESS_BEGAN)
    last_partition_success = models.FloatField(db_default=0)
    last_scheduled_for = models.FloatField(db_default=0)
    last_declaration = models.FloatField(db_default=0)
    has_starts = models.BooleanField(db_default=False)
    has_ad_hoc = models.BooleanField(db_default=False)
    has_partitions = models.BooleanField(db_default=False)
    clocks = models.TextField(db_default="", help_text="Its hosts' clocks, once one has been off")
    one_host = models.CharField(
        max_length=MAX_LABEL, db_default="", help_text="By which a second host is noticed"
    )
    has_hosts = models.BooleanField(db_default=False, help_text="More than one")
    has_schedules = models.BooleanField(db_default=False, help_text="It has declared more than one")
    has_metrics = models.BooleanField(db_default=False, help_text="Or counts of items")
    unlisted_at = models.FloatField(null=True, help_text="When it left its scheduler's list")
    postponed_to = models.FloatField(
        null=True, help_text="When its scheduler said that it would first run it"
    )
    changed_from = models.FloatField(
        null=True, help_text="Runs from this moment on have changed since the totals were counted"
    )

    class Meta:
        verbose_name_plural = "summaries"

    def __str__(self) -> str:
        return str(self.task_id)


# The rule of `uncleared_since` in `evidence/streaks.py`, as a condition that an index can hold.
MAY_BE_FAILING = Q(last_failure__gte=F("last_success")) | Q(
    last_failure__gt=F("success_began"), success_began__gt=0
)


class Partition(models.Model):
    """The summary of one named partition of a task."""

    task = models.ForeignKey(Task, models.CASCADE, related_name="+", db_index=False)
    name = models.CharField(max_length=MAX_LABEL)
    last_success = models.FloatField(db_default=0)
    last_failure = models.FloatField(db_default=0)
    success_began = models.FloatField(db_default=0, help_text=_SUCCESS_BEGAN)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["task", "name"], name="one_partition")]
        indexes = [
            models.Index(fields=["task", "last_success"], name="partition_by_success"),
            models.Index(
                fields=["last_failure"],
                condition=MAY_BE_FAILING,
                name="partition_failing",
            ),
        ]

    def __str__(self) -> str:
        return self.name


class Tally(models.Model):
    """A saved count of the older runs in a long streak, so that they are counted only once."""

    task = models.ForeignKey(Task, models.CASCADE, related_name="+", db_index=False)
    kind = models.CharField(max_length=20)
    partition = models.CharField(max_length=MAX_LABEL, blank=True)
    hosts = models.CharField(
        max_length=MAX_LABEL + 10, db_default="", help_text="Whose runs it counts. Blank for all"
    )
    after = models.FloatField(help_text="What ended the streak before")
    until = models.FloatField(help_text="Runs before this are counted")
    count = models.BigIntegerField()
    first = models.FloatField(null=True)
    latest = models.FloatField(null=True)

    class Meta:
        verbose_name_plural = "tallies"
        constraints = [
            models.UniqueConstraint(fields=["task", "kind", "partition", "hosts"], name="one_tally")
        ]

    def __str__(self) -> str:
        return f"{self.count} {self.kind}"


class Queue(models.Model):
    """The latest reading of a queue."""

    task = models.OneToOneField(Task, models.CASCADE, primary_key=True, related_name="queue")
    reported_at = models.FloatField()
    oldest_pending_seconds = models.FloatField(null=True)
    depth = models.BigIntegerField(null=True)
    failed_total = models.BigIntegerField(null=True)
    failed_grew_at = models.FloatField(null=True)

    def __str__(self) -> str:
        return str(self.task_id)
