"""The digest's email: when a date's is due, and queueing it once for each recipient."""

import time
from datetime import date, datetime, timedelta

from django.conf import settings
from django.db.models import Max
from django.template.loader import render_to_string
from django.utils import timezone

from catalog.models import Severity
from issues.blindness import scan_overdue
from judge.times import iso
from notifications.deliveries import new_delivery
from notifications.digest import build_digest
from notifications.digest_layout import digest_text, sections
from notifications.message import Message
from notifications.models import Delivery, DigestSettings

# Mail programs cut long messages short; the page has the rest.
LISTED = 25
_WAIT_FOR_SCAN = 10


def recipients(config: DigestSettings) -> list[str]:
    # In lower case, so that respelling an address does not send its digest again.
    return sorted({address.lower() for address in config.to})


def due_digest(now: datetime) -> tuple[date, list[str]]:
    """The latest date whose hour has come, and who has not had its digest."""
    config = DigestSettings.current()
    today = now.astimezone(config.zone).date()
    # As moments: a time that the clocks skip comes an hour later, and one they repeat comes first.
    has_come = now.timestamp() >= datetime.combine(today, config.at, config.zone).timestamp()
    day = today if has_come else today - timedelta(days=1)
    addresses = recipients(config)
    if not addresses:
        return day, []
    recent = Delivery.objects.filter(digest_date=day).values_list("recipient", flat=True)
    owed = sorted(set(addresses) - set(recent))
    if owed and not has_come:
        # Yesterday's is late only for someone who was already getting digests.
        rows = Delivery.objects.filter(digest_date__isnull=False, recipient__in=owed)
        latest = rows.values_list("recipient").annotate(latest=Max("digest_date"))
        owed = sorted(address for address, last in latest if last < day)
    return day, owed


def after_first_scan(now: datetime) -> datetime:
    """Wait briefly for an overdue scan, as after a restart, and return the time by then.

    A late digest would otherwise be written from the ledger as Truant left it.
    """
    for _ in range(_WAIT_FOR_SCAN * 4):
        spot = scan_overdue(now)
        if not (spot and spot.since):
            break
        time.sleep(0.25)
        now = timezone.now()
    return now


def digest_deliveries(day: date, addresses: list[str], now: datetime) -> list[Delivery]:
    """Unsaved. Save them with `ignore_conflicts`: the constraint decides who wins a race."""
    digest = build_digest(now, LISTED)
    zone = DigestSettings.current().zone
    url = f"{settings.SITE_URL}/digest/"
    written = f"{now.astimezone(zone):%a %d %b %Y, %H:%M %Z}"
    context = {"digest": digest, "sections": sections(digest), "url": url, "written": written}
    message = Message(
        severity=Severity.INFO.value if digest.all_clear else Severity.WARNING.value,
        title=f"{digest.headline} (Truant digest, {day.day} {day:%b})",
        url=url,
        at=str(iso(now)),
        lead=f"{digest_text(digest)}\n\nAs of {written}: {url}",
        html=render_to_string("email/digest.html", context),
    )
    return [new_delivery(message, now, recipient=one, digest_date=day) for one in addresses]
