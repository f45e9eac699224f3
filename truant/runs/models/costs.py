"""What the cost report needs beyond the stored attempts."""

from django.core.exceptions import ValidationError
from django.db import models

from truant.catalog.configuration import ConfigurationRow
from truant.catalog.models import Task


class CostSubject(models.Model):
    """What a cost is charged to, as the jobs reported it: before any override or rename."""

    task = models.ForeignKey(Task, models.CASCADE, related_name="+", db_index=False)
    partition = models.TextField(blank=True)
    cost_center = models.TextField(blank=True)
    retry = models.BooleanField()
    unit = models.TextField(blank=True, help_text="Blank for seconds of duration")

    class Meta:
        abstract = True


class CostSeries(CostSubject):
    """Has a running sum for each day. One with a blank partition covers all partitions.

    A job may name a new partition on every run, and only a report by partition reads those.
    """

    last_day = models.IntegerField(help_text="No later day has a row")

    class Meta:
        verbose_name_plural = "cost series"
        constraints = [
            models.UniqueConstraint(
                fields=["partition", "task", "cost_center", "retry", "unit"], name="one_cost_series"
            )
        ]
        indexes = [models.Index(fields=["task", "last_day"], name="cost_series_by_task")]

    def __str__(self) -> str:
        return f"{self.unit or 'seconds'} of {self.task_id}"


class DayCost(models.Model):
    """All that a series has spent, up to and including a day on which it spent something."""

    series = models.ForeignKey(CostSeries, models.CASCADE, related_name="+", db_index=False)
    day = models.IntegerField(help_text="Days since 1970, in UTC")
    attempts = models.BigIntegerField()
    amount = models.TextField(help_text="A decimal, which SQLite could not store as a number")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["series", "day"], name="one_day_cost")]

    def __str__(self) -> str:
        return f"{self.series_id} on day {self.day}"


class CostCheckpoint(models.Model):
    """What a busy task's stored attempts cost, from the start of a day until a moment in it."""

    task = models.OneToOneField(Task, models.CASCADE, primary_key=True, related_name="+")
    until = models.FloatField()
    charges = models.JSONField()

    def __str__(self) -> str:
        return f"{self.task_id} until {self.until}"


class CostTotal(CostSubject):
    """One day's cost of the attempts that the cleanup removed. Only a recount reads it."""

    day = models.IntegerField(help_text="Days since 1970, in UTC")
    attempts = models.BigIntegerField()
    amount = models.FloatField()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["task", "day", "partition", "cost_center", "retry", "unit"],
                name="one_cost_total",
            )
        ]

    def __str__(self) -> str:
        return f"{self.amount:g} {self.unit or 'seconds'}"


class CostCenterRename(ConfigurationRow):
    """On `date`, the cost centre `old` became `new`, or a part of it."""

    old = models.CharField(max_length=200)
    new = models.CharField(max_length=200)
    date = models.DateField()

    class Meta:
        ordering = ["date", "old"]
        constraints = [models.UniqueConstraint(fields=["old", "date"], name="one_rename")]

    def __str__(self) -> str:
        return f"{self.old} to {self.new} on {self.date}"

    def clean(self) -> None:
        if self.old and self.old == self.new:
            raise ValidationError({"new": "The new name is the same as the old one."})
