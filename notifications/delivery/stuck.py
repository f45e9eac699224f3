"""The deliveries that are not getting through, and which of them a user is shown."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Count, Exists, Min, OuterRef, Q, QuerySet

from notifications.models import (
    Delivery,
    DeliveryState,
    Mention,
)
from truant.accounts.access import Access
from truant.judge.durations import duration_in_words
from truant.wording import counted

STUCK_AFTER = timedelta(minutes=5)
_FAILURE_COUNTS_FOR = timedelta(hours=24)


@dataclass(frozen=True, slots=True)
class StuckChannel:
    channel: str
    count: int
    since: datetime
    text: str


def visible_deliveries(deliveries: QuerySet[Delivery], access: Access) -> QuerySet[Delivery]:
    """A member sees those of their teams, and the instance's about their services."""
    if (teams := access.visible_teams) is None:
        return deliveries
    mentions = access.visible(Mention.objects.filter(delivery=OuterRef("pk")), "issue__service")
    of_teams = Q(channel__team__in=teams) | Q(digest_team__in=teams)
    return deliveries.filter(of_teams | Q(Exists(mentions), channel__team=None))


def all_stuck(now: datetime) -> QuerySet[Delivery]:
    """Those that have waited too long, or failed on a channel that has accepted nothing since."""
    same_channel = Delivery.objects.filter(channel=OuterRef("channel"))
    sent = same_channel.filter(state=DeliveryState.SENT)
    for_all = Q(recipient="") & ~Exists(sent.filter(finished_at__gte=OuterRef("finished_at")))
    # One refused recipient shows on its delivery. It counts only if the others got nothing either.
    for_one = (
        ~Q(recipient="")
        & Q(channel__isnull=False)
        & ~Exists(sent.filter(finished_at__gte=OuterRef("queued_at")))
        & ~Exists(same_channel.filter(state=DeliveryState.PENDING))
    )
    waiting = Q(state=DeliveryState.PENDING, queued_at__lte=now - STUCK_AFTER)
    failed = Q(state=DeliveryState.FAILED, finished_at__gt=now - _FAILURE_COUNTS_FOR)
    return Delivery.objects.filter(waiting | (failed & (for_all | for_one)))


def stuck_deliveries(now: datetime, access: Access) -> list[StuckChannel]:
    """The channels with a delivery that has waited too long, or whose latest delivery failed."""
    rows = (
        visible_deliveries(all_stuck(now), access)
        .values_list("channel__name")
        .annotate(count=Count("id"), since=Min("queued_at"))
        .order_by("since", "channel__name")
    )
    stuck = []
    for name, count, since in rows:
        what = counted(count, "message")
        where = f"the channel {name}" if name else "the digest's recipients"
        age = duration_in_words((now - since).total_seconds())
        text = f"{what} for {where} could not be sent, the first {age} ago."
        stuck.append(StuckChannel(name or "digest", count, since, text))
    return stuck
