"""What the periodic jobs call. The server polls `has_work` and `digest_is_due`: keep them light."""

from datetime import datetime

from issues.models import Notice
from notifications import daily, outbox
from notifications.deliveries import prune
from notifications.maintenance import prune_windows
from notifications.notices import route_notices
from notifications.routing import has_news, route_history
from notifications.sending import channels_with_work, send_due
from store.leases import Holder

__all__ = ["digest_is_due", "has_work", "queue_digest", "route", "send_due"]


def has_work(now: datetime) -> bool:
    return outbox.ready(Notice).exists() or has_news(now) or bool(channels_with_work(now))


def route(holder: Holder, now: datetime) -> None:
    route_notices(holder, now)
    route_history(holder, now)
    prune(holder, now)
    prune_windows(holder, now)


def digest_is_due(now: datetime) -> bool:
    return bool(daily.due_digest(now)[1])


def queue_digest(holder: Holder, now: datetime) -> None:
    from notifications.digest_mail import queue_for

    day, addresses = daily.due_digest(now)
    if addresses:
        queue_for(day, addresses, daily.after_first_scan(now))
