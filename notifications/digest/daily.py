"""When the digest's email is due, and to whom."""

import time
from datetime import date, datetime, timedelta
from typing import NamedTuple

from django.db.models import Max
from django.utils import timezone

from issues.freshness import scan_overdue
from notifications.models import Delivery, DigestSettings
from notifications.validators import distinct_addresses
from truant.catalog.models import Team

_WAIT_FOR_SCAN = 10


def recipients(config: DigestSettings) -> list[str]:
    # In lower case, so that respelling an address does not send its digest again.
    return sorted({address.lower() for address in distinct_addresses(config.to)})


class DueDigest(NamedTuple):
    team: Team | None
    day: date
    """The latest date whose hour has come."""
    owed: list[str]
    """Who has not had it."""


def due_digests(now: datetime) -> list[DueDigest]:
    days = {
        config: _due_day(config, now) for config in DigestSettings.objects.select_related("team")
    }
    recent = Delivery.objects.filter(digest_date__in=set(days.values()))
    queued = set(recent.values_list("digest_team", "digest_date", "recipient"))
    due = []
    for config, day in days.items():
        owed = [one for one in recipients(config) if (config.team_id, day, one) not in queued]
        if owed and day < now.astimezone(config.zone).date():
            # Send yesterday's missed digest only to people who were already getting digests.
            rows = Delivery.objects.filter(digest_date__isnull=False, digest_team=config.team)
            latest = rows.filter(recipient__in=owed).values_list("recipient")
            owed = sorted(one for one, last in latest.annotate(Max("digest_date")) if last < day)
        if owed:
            due.append(DueDigest(config.team, day, owed))
    return due


def _due_day(config: DigestSettings, now: datetime) -> date:
    today = now.astimezone(config.zone).date()
    # Compare timestamps, not wall-clock times, for daylight saving: a skipped time then comes an
    # hour later, and a repeated time counts the first time.
    has_come = now.timestamp() >= datetime.combine(today, config.at, config.zone).timestamp()
    return today if has_come else today - timedelta(days=1)


def after_first_scan(now: datetime) -> datetime:
    """Wait briefly for an overdue scan, as after a restart, and return the time by then.

    Otherwise a digest sent just after a restart would describe the ledger before the downtime.
    """
    for _ in range(_WAIT_FOR_SCAN * 4):
        spot = scan_overdue(now)
        if not (spot and spot.since):
            break
        time.sleep(0.25)
        now = timezone.now()
    return now
