"""Giving up on deliveries that nobody wants any more."""

from datetime import datetime

from django.db import transaction
from django.db.models import QuerySet

from notifications.delivery.health import note_cancellation
from notifications.models import OUTSTANDING, Channel, Delivery, DeliveryState
from truant.db.wakeups import wake_worker


@transaction.atomic
def cancel(deliveries: QuerySet[Delivery], why: str, now: datetime) -> int:
    """Cancel those that wait or have failed. `why` is shown on the issue's page. Returns how many.

    An attempt that is on its way cannot be called back. If it succeeds, the delivery is sent.
    """
    unsent = deliveries.filter(state__in=OUTSTANDING)
    channels = list(Channel.objects.filter(pk__in=unsent.values("channel")))
    if count := mark_cancelled(unsent, why, now):
        for channel in channels:
            note_cancellation(channel, now)
        # The messages behind these may be due at once.
        wake_worker()
    return count


def mark_cancelled(deliveries: QuerySet[Delivery], why: str, now: datetime) -> int:
    """Only changes the rows. The caller sees to the channel's health, as `cancel` does."""
    return deliveries.update(state=DeliveryState.CANCELLED, finished_at=now, error=why)
