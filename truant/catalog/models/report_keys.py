"""The keys that jobs report with."""

from collections.abc import Callable
from datetime import datetime

from django.db import models

from truant.catalog.models.tasks import MAX_SERVICE_NAME
from truant.catalog.models.teams import (
    Team,
    TeamOwned,
)
from truant.catalog.validators import (
    validate_printable,
)


class KeyAccess(models.TextChoices):
    """What a key may do. Reading and managing are done through Healthchecks' management API."""

    REPORT = "report", "Report runs"
    READ = "read", "Only read checks"
    MANAGE = "manage", "Manage checks, and report runs"


class ReportKey(TeamOwned):
    """Lets jobs write reports for one service name, in any environment, or programs manage it."""

    service = models.CharField(max_length=MAX_SERVICE_NAME, validators=[validate_printable])
    access = models.CharField(
        max_length=6,
        choices=KeyAccess,
        default=KeyAccess.REPORT.value,
        db_default=KeyAccess.REPORT.value,
        help_text="Jobs need only report. The others are for Healthchecks' management API",
    )
    digest = models.CharField(max_length=64, unique=True, editable=False)
    prefix = models.CharField(max_length=4, editable=False, help_text="To tell keys apart")
    created_at = models.DateTimeField(auto_now_add=True)
    revoked_at = models.DateTimeField(null=True, editable=False)
    # Stored, so that the writer can check a key without working out who owns a name.
    is_suspended = models.BooleanField(
        default=False, db_default=False, editable=False, help_text="Its service has left its team"
    )

    def __str__(self) -> str:
        return f"{self.prefix}… for {self.service}"

    @classmethod
    def spent(cls, now: datetime) -> models.Q:
        return models.Q(revoked_at__isnull=False)

    @classmethod
    def follow_owners(cls, team_of: Callable[[str], Team | None]) -> None:
        keys = list(cls.objects.exclude(team=None).filter(revoked_at=None).select_related("team"))
        flipped = [key for key in keys if key.is_suspended != (team_of(key.service) != key.team)]
        for key in flipped:
            key.is_suspended = not key.is_suspended
        cls.objects.bulk_update(flipped, ["is_suspended"], batch_size=500)
