"""When Truant could take reports, and which it refused."""

from django.db import models

from truant.catalog.models import MAX_SERVICE_NAME, MAX_TASK_NAME


class Uptime(models.Model):
    """An unbroken stretch in which one server could commit reports."""

    began = models.FloatField()
    until = models.FloatField()
    noticed = models.BooleanField(
        db_default=False, help_text="The gap before it, if there was one, has been announced"
    )
    clock_step = models.FloatField(
        db_default=0, help_text="By how many seconds the clock stepped forward just before it"
    )

    def __str__(self) -> str:
        return f"{self.began} to {self.until}"


class RefusedReports(models.Model):
    """Reports under a valid key that were refused, for one task or with no name that was read."""

    service = models.CharField(max_length=MAX_SERVICE_NAME, help_text="The key's service name")
    task = models.CharField(max_length=MAX_TASK_NAME, blank=True)
    service_is_full = models.BooleanField()
    first_at = models.FloatField()
    last_at = models.FloatField()
    reason = models.TextField(help_text="The last answer or, if the service is full, the last name")
    is_ending = models.BooleanField(default=False, help_text="It told of the end of a run")

    class Meta:
        verbose_name_plural = "refused reports"
        constraints = [
            models.UniqueConstraint(
                fields=["service", "task", "service_is_full"], name="one_refusal"
            )
        ]

    def __str__(self) -> str:
        return self.reason
