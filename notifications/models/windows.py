"""The times at which announcements are deferred for maintenance."""

from datetime import datetime

from django.core.exceptions import ValidationError
from django.db import models
from django.db.models import F, Q
from django.utils.timezone import now

from notifications import validators
from notifications.models.rules import Scoped
from truant.catalog.models import (
    unique_for_each_owner,
)
from truant.catalog.validators import validate_printable
from truant.judge.schedules.errors import ScheduleError
from truant.judge.schedules.schedule import check_schedule
from truant.judge.times import YEARS_ALLOWED, is_in_allowed_years

# False only for a window that opens once, was ended early, and has not been moved later since.
MAY_OPEN_AGAIN = (
    Q(ended_at=None) | ~Q(schedule="") | Q(start__gt=F("ended_at")) | Q(end__gt=F("planned_end"))
)


class MaintenanceWindow(Scoped):
    """Once, from `start` to `end`, or for `duration` from each due time of `schedule`."""

    ALSO_AUDITED = ("ended_at",)

    name = models.CharField(max_length=100, blank=True)
    reason = models.CharField(
        max_length=200,
        blank=True,
        default="",
        db_default="",
        validators=[validate_printable],
        help_text="Everyone who sees the window can read it",
    )
    start = models.DateTimeField(null=True, blank=True, help_text="Blank for at once")
    end = models.DateTimeField(null=True, blank=True)
    schedule = models.CharField(max_length=500, blank=True, help_text="Cron: when it opens")
    duration = models.FloatField(
        null=True,
        blank=True,
        validators=[validators.validate_span],
        help_text="How long it stays open each time",
    )
    timezone = models.CharField(
        "time zone", max_length=64, default="UTC", validators=[validators.validate_zone]
    )
    opened_by = models.CharField(max_length=200, blank=True, editable=False)
    ended_at = models.DateTimeField(
        "ended early", null=True, editable=False, help_text="When someone last ended an opening"
    )
    ended_by = models.CharField(max_length=200, blank=True, default="", editable=False)
    planned_end = models.DateTimeField(
        null=True, editable=False, help_text="When that opening would otherwise have ended"
    )

    class Meta:
        ordering = ["id"]
        constraints = unique_for_each_owner(
            "name",
            name="one_window_by_name",
            message="Another maintenance window has this name.",
            among=~Q(name=""),
        )

    def __str__(self) -> str:
        return self.name or f"Maintenance of {self.service_in_words}"

    @classmethod
    def spent(cls, now: datetime) -> Q:
        return Q(end__lte=now) | ~MAY_OPEN_AGAIN

    @property
    def patterns(self) -> list[str]:
        return [self.service, self.environment, self.task]

    @property
    def service_in_words(self) -> str:
        return "every service" if self.service in ("", "*") else self.service

    @property
    def scope_in_words(self) -> str:
        place = self.service_in_words + (f" in {self.environment}" if self.environment else "")
        return f"{self.task} of {place}" if self.task else place

    def clean(self) -> None:
        # Django calls this even when a field failed to parse, and leaves that value as text.
        if isinstance(self.start, str) or isinstance(self.end, str):
            return
        for name, moment in {"start": self.start, "end": self.end}.items():
            if moment and not is_in_allowed_years(moment.timestamp()):
                raise ValidationError({name: YEARS_ALLOWED})
        if self.start and self.end and self.end <= self.start:
            raise ValidationError({"end": "The end must come after the start."})
        if self.schedule:
            self._clean_schedule()
        elif self.duration:
            raise ValidationError({"duration": "A duration goes with a schedule. Or give an end."})
        elif not self.end:
            raise ValidationError({"end": "Give an end, or a schedule and a duration."})

    def _clean_schedule(self) -> None:
        if not self.duration:
            raise ValidationError({"duration": "Say how long the window stays open each time."})
        try:
            check_schedule(self.schedule, self.timezone, now=now().timestamp())
        except ScheduleError as error:
            if error.field != "timezone":
                raise ValidationError({"schedule": str(error)}) from None
