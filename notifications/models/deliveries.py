"""The messages on their way, and those that were sent."""

import uuid

from django.db import models
from django.db.models.functions import Coalesce

from issues.models import Issue
from notifications import validators
from notifications.models.channels import Channel
from truant.catalog.models import (
    Team,
)
from truant.judge.endings import MAX_REASON


class DeliveryState(models.TextChoices):
    PENDING = "pending"
    SENT = "sent"
    FAILED = "failed"
    CANCELLED = "cancelled"


OUTSTANDING = (DeliveryState.PENDING, DeliveryState.FAILED)
"""The states of a delivery that its recipient is still owed."""


class SetAside(models.TextChoices):
    """Why later messages may go past a pending one. See `notifications.delivery.order`."""

    NO = "", "No"
    REFUSED = "refused"
    UNANSWERED = "unanswered"


class Delivery(models.Model):
    """One message for a channel or one of its recipients, or one date's digest for one."""

    uid = models.UUIDField(
        "delivery ID", default=uuid.uuid4, editable=False, help_text="The same on each retry"
    )
    channel = models.ForeignKey(Channel, models.CASCADE, null=True, related_name="deliveries")
    recipient = models.CharField(
        max_length=validators.MAX_ADDRESS, blank=True, help_text="Blank for all of the channel's"
    )
    digest_date = models.DateField(null=True)
    digest_team = models.ForeignKey(
        Team, models.CASCADE, null=True, related_name="+", db_index=False
    )
    title = models.TextField()
    message = models.JSONField()
    gathers = models.BooleanField(
        default=False, help_text="An announcement that is rate-limited and may merge with others"
    )
    parts = models.JSONField(default=list, help_text="What merging needs to know of each issue")
    topics = models.JSONField(default=list, db_default=[], help_text="Those of the notices in it")

    state = models.CharField(max_length=9, choices=DeliveryState, default=DeliveryState.PENDING)
    set_aside = models.CharField(
        max_length=10, choices=SetAside, blank=True, db_default="", default=""
    )
    created_at = models.DateTimeField()
    queued_at = models.DateTimeField(help_text="Retries end 24 hours after this")
    next_attempt_at = models.DateTimeField()
    finished_at = models.DateTimeField(null=True)
    attempts = models.PositiveIntegerField(default=0)
    shortened = models.BooleanField(default=False, help_text="Cut down to a title and a link")
    error = models.TextField(blank=True)

    class Meta:
        verbose_name_plural = "deliveries"
        indexes = [
            models.Index(
                fields=["state", "channel", "recipient", "set_aside", "id"], name="delivery_queue"
            ),
            models.Index(fields=["state", "finished_at"], name="delivery_finished"),
            models.Index(
                fields=["state", "channel", "recipient", "finished_at"], name="delivery_rate"
            ),
        ]
        constraints = [
            models.UniqueConstraint(
                "digest_date",
                "recipient",
                Coalesce("digest_team", 0, output_field=models.BigIntegerField()),
                name="one_digest_a_day",
            )
        ]

    def __str__(self) -> str:
        return self.title

    @property
    def addressee(self) -> str:
        digest = f"Digest of {self.digest_team}" if self.digest_team else "Digest"
        name = self.channel.full_name if self.channel else digest
        return f"{name}: {self.recipient}" if self.recipient else name


class Mention(models.Model):
    """Records that a delivery's message mentions an issue, and with which news."""

    delivery = models.ForeignKey(Delivery, models.CASCADE, related_name="mentions")
    issue = models.ForeignKey(Issue, models.CASCADE, related_name="+")
    news = models.CharField(max_length=MAX_REASON)

    def __str__(self) -> str:
        return f"{self.news} in delivery {self.delivery_id}"
