"""Keeps each Alertmanager's alerts as they should be, although it forgets them when it restarts.

Routing records here what it queues for an Alertmanager. Deliveries bring each change at once, and
a periodic job posts all the recorded alerts again. An alert that has ended stays recorded until
that job has posted its end. So it ends even if its delivery was cancelled, or was overtaken by a
refresh that had already read it as firing.
"""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial

from django.db import transaction

from issues.ledger import CHUNK
from issues.models import Notice
from notifications.channels.base import BATCH
from notifications.channels.failure import Failure, Remedy
from notifications.channels.message import Message
from notifications.channels.pagers import alertmanager
from notifications.delivery import dispatch
from notifications.delivery.queue import new_delivery
from notifications.models import Channel, ChannelIssueState, Delivery, DeliveryState, PostedAlert
from truant.db.bulk import among, chunks
from truant.db.leases import HeldLease
from truant.db.wakeups import wake_worker
from truant.judge.times import iso

_KIND = "alertmanager"
_NOTICE_WITHOUT_END = timedelta(hours=1)
logger = logging.getLogger(__name__)


def record_alerts(deliveries: Sequence[Delivery]) -> None:
    """Call this with new deliveries, in their order, before they are saved.

    It also completes each one's message with what Alertmanager holds for the same incident.
    """
    ours = [one for one in deliveries if one.channel and one.channel.kind == _KIND]
    for some in chunks(ours, CHUNK):
        stored = PostedAlert.objects.filter(incident__in={one.message["incident"] for one in some})
        alerts: dict[tuple[int | None, str], list[Message]] = {}
        for row in stored:
            alerts.setdefault((row.channel_id, row.incident), []).append(_message(row))
        for delivery in some:
            message = Message.from_json(delivery.message)
            key = delivery.channel_id, message.incident
            message, alerts[key] = _apply(message, alerts.get(key, []))
            delivery.message = message.to_json()
        # Rows are replaced and never updated, so a refresh can delete by id what it has ended.
        stored.delete()
        PostedAlert.objects.bulk_create(
            PostedAlert(channel_id=channel_id, incident=incident, message=message.to_json())
            for (channel_id, incident), messages in alerts.items()
            for message in messages
        )


def _apply(message: Message, alerts: list[Message]) -> tuple[Message, list[Message]]:
    """The message to deliver, and the incident's alerts after it: at most one of each severity."""
    by_severity = {alert.severity: alert for alert in alerts}
    if firing := next((alert for alert in alerts if not alert.closes), None):
        # Its service may have moved to another team, and other labels would make another alert.
        message = replace(message, labels=firing.labels)
        if message.acknowledged_by:
            # The alert goes on saying what is wrong.
            message = replace(firing, acknowledged_by=message.acknowledged_by)
        by_severity[firing.severity] = replace(message, severity=firing.severity, closes=True)
    if not message.closes:
        by_severity[message.severity] = message
    open_severity = firing.severity if firing else ""
    return replace(message, open_severity=open_severity), list(by_severity.values())


def has_alerts(now: datetime) -> bool:
    return PostedAlert.objects.exists()


def refresh_alerts(lease: HeldLease, now: datetime) -> None:
    """Post every recorded alert again. A slow Alertmanager delays no other."""
    channels = list(Channel.objects.filter(kind=_KIND))
    alerts = [_current_alerts(channel, now) for channel in channels]
    with ThreadPoolExecutor(len(channels) or 1) as pool:
        failures = list(pool.map(_post, channels, [list(some.values()) for some in alerts]))
    with lease.transaction():
        for channel, some, failure in zip(channels, alerts, failures, strict=True):
            if failure is None:
                ended = [pk for pk, message in some.items() if message.closes]
                PostedAlert.objects.filter(among("id", ended)).delete()
            elif failure.remedy is Remedy.RETRY:
                _queue_one(channel, [pk for pk, message in some.items() if not message.closes], now)


def _current_alerts(channel: Channel, now: datetime) -> dict[int, Message]:
    """Each of the channel's alerts by its row's id, with what has changed unannounced."""
    alerts = {row.pk: _message(row) for row in PostedAlert.objects.filter(channel=channel)}
    told = ChannelIssueState.objects.filter(channel=channel, problem=True)
    acknowledged_by = dict(told.values_list("issue__fingerprint", "issue__acknowledged_by"))
    for pk, message in alerts.items():
        if message.incident in acknowledged_by:
            alerts[pk] = replace(message, acknowledged_by=acknowledged_by[message.incident])
        elif _has_had_its_time(message, now):
            alerts[pk] = _ended(message, now)
    return alerts


def _has_had_its_time(alert: Message, now: datetime) -> bool:
    """Some notices have no end, and in Alertmanager nobody can close an alert by hand."""
    is_old = now - datetime.fromisoformat(alert.at) > _NOTICE_WITHOUT_END
    return is_old and alert.topic.startswith(Notice.WITHOUT_END)


def _queue_one(channel: Channel, firing: list[int], now: datetime) -> None:
    """Put one alert in the queue, which retries it and says so if the channel keeps failing."""
    last = channel.deliveries.only("state").order_by("id").last()
    # The lock keeps routing from queueing this alert's end ahead of it.
    row = PostedAlert.objects.select_for_update().filter(pk__in=firing[:1]).first()
    if row and (last is None or last.state == DeliveryState.SENT):
        new_delivery(_message(row), now, channel=channel).save()
        wake_worker()


def end_alerts(channel: Channel, now: datetime, deleted: bool) -> None:
    """Call this before a channel is deleted or saved, to end its alerts where it no longer points.

    That is tried once, after the commit. If it fails, the alerts expire by themselves.
    """
    if channel.stored.get("kind") != _KIND:
        return
    before = Channel(**channel.stored)
    stays = not deleted and channel.kind == _KIND
    if stays and alertmanager.endpoint(before.url) == alertmanager.endpoint(channel.url):
        return
    alerts = list(_current_alerts(before, now).values())
    transaction.on_commit(partial(_post, before, [_ended(alert, now) for alert in alerts]))
    if stays:
        transaction.on_commit(partial(_post, channel, alerts))
    else:
        PostedAlert.objects.filter(channel=channel).delete()


def _post(channel: Channel, alerts: list[Message]) -> Failure | None:
    try:
        for batch in chunks(alerts, BATCH):
            dispatch.within_limits(channel, partial(alertmanager.post, channel, batch))
    except Failure as failure:
        logger.warning("Could not post alerts to the channel %s: %s", ascii(channel.name), failure)
        return failure
    return None


def _message(row: PostedAlert) -> Message:
    return Message.from_json(row.message)


def _ended(alert: Message, now: datetime) -> Message:
    return alert if alert.closes else replace(alert, closes=True, at=str(iso(now)))
