"""The notices that tell the other channels of one that fails, recovers or is removed."""

from datetime import datetime

from issues.models import Notice
from notifications.channels.message import LISTED
from notifications.delivery.stuck import STUCK_AFTER, all_stuck
from notifications.models import (
    CHANNEL_TOPIC,
    AnnouncedFault,
    Channel,
    Delivery,
    DeliveryState,
)
from truant.catalog.models import Severity
from truant.judge.durations import duration_in_words


def note_attempt(delivery: Delivery, now: datetime) -> None:
    """Raise one notice when this delivery's channel keeps failing, and one when it works again."""
    channel = delivery.channel
    waited = now - delivery.queued_at
    if channel is None or (delivery.state == DeliveryState.PENDING and waited < STUCK_AFTER):
        return
    if delivery.state == DeliveryState.SENT:
        _end_fault(
            channel, f"Channel {channel.full_name} works again", "It has accepted a message.", now
        )
    elif not _has_fault(channel) and all_stuck(now).filter(pk=delivery.pk).exists():
        fate = "failed" if delivery.state == DeliveryState.FAILED else "is still being tried"
        to = f" for {delivery.recipient}" if delivery.recipient else ""
        text = (
            f"A message{to} queued {duration_in_words(waited.total_seconds())} ago {fate}: "
            f"“{delivery.title}”. {delivery.error}"
        )
        title = f"Channel {channel.full_name} keeps failing"
        _raise_notice(channel, fault_topic(channel), Severity.CRITICAL, title, text, now)


def note_cancellation(channel: Channel, now: datetime) -> None:
    title = f"Channel {channel.full_name} has nothing stuck any more"
    _end_fault(channel, title, "The messages that it did not accept were cancelled.", now)


def _has_fault(channel: Channel) -> bool:
    last = Notice.objects.filter(topic=fault_topic(channel)).last()
    return last is not None and last.severity != Severity.INFO


def _end_fault(channel: Channel, title: str, text: str, now: datetime) -> None:
    """Unless another of its messages or recipients is still failing."""
    if (
        _has_fault(channel)
        and not all_stuck(now).filter(channel=channel).exclude(error="").exists()
    ):
        _raise_notice(channel, fault_topic(channel), Severity.INFO, title, text, now)


def hand_over_unsent(channel: Channel, now: datetime) -> int:
    """Before a channel is removed, tell the others what it never got. Returns how many messages."""
    waiting = channel.deliveries.filter(state=DeliveryState.PENDING).order_by("id")
    # Copies of one message for several recipients share a uid, and count as one message.
    titles = list(dict(waiting.values_list("uid", "title")).values())
    if titles:
        earlier = f", and {len(titles) - LISTED:,} earlier" if len(titles) > LISTED else ""
        named = ", ".join(f"“{title}”" for title in titles[-LISTED:])
        title = f"Channel {channel.full_name} was removed with messages unsent"
        text = f"It never got {named}{earlier}."
        _raise_notice(channel, f"unsent:{channel.pk}", Severity.CRITICAL, title, text, now)
    return len(titles)


def ends_of_removed_channels(now: datetime) -> list[Notice]:
    """An unsaved notice to end each announced fault of a channel that no longer exists."""
    faults = AnnouncedFault.objects.filter(topic__startswith=CHANNEL_TOPIC)
    topics = set(faults.values_list("topic", flat=True))
    title, text = "A failing channel was removed", "Nothing more is sent to it."
    return [
        Notice(topic=topic, severity=Severity.INFO, title=title, text=text, at=now)
        for topic in sorted(topics - set(map(fault_topic, Channel.objects.all())))
    ]


def fault_topic(channel: Channel) -> str:
    """The topic of the notices about this channel's own failures."""
    return f"{CHANNEL_TOPIC}{channel.pk}"


def _raise_notice(
    about: Channel, topic: str, severity: Severity, title: str, text: str, now: datetime
) -> None:
    Notice.objects.create(
        topic=topic, severity=severity, title=title, text=text, at=now, team_id=about.team_id
    )
