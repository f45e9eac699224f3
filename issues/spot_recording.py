"""Storing the blind spots that were found, and making the faults that channels are told of."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime

from django.db.models import Q

from issues.faults import Fault, announce_faults
from issues.models import BlindSpot
from issues.spots import Spot
from truant.catalog.models import Service, Severity
from truant.db.bulk import among, chunks
from truant.judge.durations import duration_in_words


def record_blind_spots(spots: Sequence[Spot], owners: Collection[str], now: datetime) -> list[Spot]:
    """Replace the earlier spots of these owners. Call it inside a transaction.

    Returns `spots`, each with the time since which it has stood.
    """
    earlier = Q(owner__in=owners) | Q(topic__in=[spot.topic for spot in spots])
    stored = {row.topic: row for row in BlindSpot.objects.filter(earlier)}
    changed, dated = [], []
    for spot in spots:
        row = stored.pop(spot.topic, None) or BlindSpot(topic=spot.topic, since=spot.since or now)
        dated.append(replace(spot, since=row.since))
        if (row.text, row.service_id, row.owner) != (spot.text, spot.service_id, spot.owner):
            row.text, row.service_id = spot.text, spot.service_id
            row.owner, row.store = spot.owner, spot.store
            changed.append(row)
    for gone in chunks([row.pk for row in stored.values()], 500):
        BlindSpot.objects.filter(pk__in=gone).delete()
    BlindSpot.objects.bulk_create(
        changed,
        update_conflicts=True,
        update_fields=["text", "service", "owner"],
        unique_fields=["topic"],
    )
    return dated


def record_and_announce(
    spots: Sequence[Spot], faults: Sequence[Fault], owner: str, pass_token: str, now: datetime
) -> None:
    """Replace one owner's spots and faults together. Call it inside a transaction."""
    record_blind_spots(spots, [owner], now)
    announce_faults(faults, [owner], (), pass_token, now)


def teams_of_services(ids: Collection[int | None]) -> dict[int | None, int]:
    """The id of the team that owns each of these services, for those that have one."""
    owned = Service.objects.filter(among("pk", set(filter(None, ids))), team__isnull=False)
    return dict(owned.values_list("pk", "team")) if any(ids) else {}


def with_team_copies(spots: Sequence[Spot], faults: Sequence[Fault]) -> list[Fault]:
    """Each spot has its fault. If it is about one service, that service's team is told too."""
    teams = teams_of_services([spot.service_id for spot in spots])
    pairs = zip(spots, faults, strict=True)
    return [*faults, *(f.for_team(teams[s.service_id]) for s, f in pairs if s.service_id in teams)]


def fault_of(spot: Spot, silent_after: float, now: datetime) -> Fault:
    """For a spot that is a fault by itself, unlike those that share a cause."""
    since = spot.since or now
    lasted = (now - since).total_seconds()
    severity, summary, text = Severity.WARNING, spot.summary or spot.text.rstrip("."), spot.text
    if spot.store:
        severity, summary = Severity.CRITICAL, f"connection {spot.store} is down"
        text = f"{text} It has been down for {duration_in_words(lasted)}, and its tasks unjudged."
    title, has_lasted = f"Truant is blind: {summary}", lasted >= silent_after
    return Fault(spot.topic, spot.owner, severity, title, text, since, has_lasted, store=spot.store)
