"""When each digest is mailed, and to whom."""

from datetime import datetime, time
from zoneinfo import ZoneInfo

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.db.models.functions import Coalesce

from notifications import validators
from truant.catalog.configuration import ConfigurationRow
from truant.catalog.models import (
    Team,
    TeamOwned,
)
from truant.judge.schedules.zones import parse_zone


class DigestSettings(ConfigurationRow, TeamOwned):
    """When a digest is mailed, and to whom. The instance may have one, and so may each team."""

    VARIABLE_FIELDS = ("to",)

    at = models.TimeField("sent at", default=time(8), help_text="The local time of day")
    timezone = models.CharField(
        "time zone",
        max_length=64,
        blank=True,
        validators=[validators.validate_zone],
        help_text="Blank for the TIME_ZONE setting",
    )
    to = models.JSONField(default=list, blank=True, validators=[validators.validate_addresses])

    class Meta:
        verbose_name_plural = "digest settings"
        constraints = [
            models.UniqueConstraint(
                Coalesce("team", 0, output_field=models.BigIntegerField()),
                name="one_digest_row",
                violation_error_message="This digest is already set up. Change that one.",
            )
        ]

    def __str__(self) -> str:
        return f"Digest of {self.team}" if self.team else "Digest settings"

    @classmethod
    def spent(cls, now: datetime) -> Q:
        return Q(to=[])

    @classmethod
    def current(cls, team: Team | None = None) -> "DigestSettings":
        return cls.objects.filter(team=team).first() or cls(team=team)

    @property
    def zone(self) -> ZoneInfo:
        return parse_zone(self.timezone) if self.timezone else ZoneInfo(settings.TIME_ZONE)
