"""Pings an outside monitor while Truant is well, so that Truant's own silence is noticed."""

import logging
from concurrent.futures import Future

from django.conf import settings
from django.utils import timezone

from issues.models import BlindSpot
from notifications.delivery.stuck import stuck_deliveries
from truant.accounts.access import EVERYTHING
from truant.background import in_background

logger = logging.getLogger(__name__)


def ping_outside() -> Future[None] | None:
    """Starts a ping, unless a connection is down or messages are not getting through."""
    if not settings.HEARTBEAT_URL or BlindSpot.objects.exclude(store="").exists():
        return None
    return None if stuck_deliveries(timezone.now(), EVERYTHING) else in_background(_ping)


def _ping() -> None:
    import requests  # Only an instance that pings pays for the import.

    try:
        with requests.get(settings.HEARTBEAT_URL, timeout=5, stream=True) as answer:
            failure = "" if answer.ok else f"HTTP {answer.status_code}"
    except requests.RequestException as error:
        failure = type(error).__name__  # Its text quotes the URL, which is a secret.
    if failure:
        logger.warning("The ping to TRUANT_HEARTBEAT_URL failed: %s", failure)
