"""Sends one message through its channel's kind, and gives up if that takes too long."""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from typing import TypeVar
from uuid import UUID, uuid4

from django.conf import settings

from notifications.channels import restrictions
from notifications.channels.failure import Failure, Suspect
from notifications.channels.kinds import kind_of
from notifications.channels.message import Message, incident_of
from notifications.models import Channel
from truant.background import in_background
from truant.catalog.models import Severity
from truant.judge.times import iso
from truant.private_networks import PrivateAddress, public_only

T = TypeVar("T")
DEADLINE = 45
"""Seconds for a whole attempt. A socket time-out never fires while a reply trickles in."""


def send(
    channel: Channel, message: Message, uid: UUID, addresses: Sequence[str]
) -> dict[str, Failure]:
    """Returns the recipients that did not get it, or raises Failure if all fared alike."""
    attempt = partial(kind_of(channel).send, channel, message, uid, addresses)
    return within_limits(channel, attempt) or {}


def send_batch(channel: Channel, messages: Sequence[Message]) -> None:
    """Only for a kind that has `send_batch`. Raises Failure."""
    send_together = kind_of(channel).send_batch
    assert send_together
    within_limits(channel, lambda: send_together(channel, messages))


def within_limits(channel: Channel, attempt: Callable[[], T]) -> T:
    """Every connection to a channel is made in here. Whatever goes wrong is raised as a Failure."""

    def guarded() -> T:
        if channel.is_restricted:
            restrictions.check_options(channel)
        with public_only(channel.is_restricted):
            return attempt()

    try:
        return in_background(guarded).result(DEADLINE)
    except Failure:
        raise
    except PrivateAddress as error:
        raise Failure(str(error), suspect=Suspect.CHANNEL) from None
    except TimeoutError:
        why = f"It did not finish answering within {DEADLINE} seconds."
        raise Failure(why, suspect=Suspect.ANSWER) from None
    except Exception as error:
        # The error's text and traceback may contain the secret URL, so show only its type.
        raise Failure(f"Sending failed with {type(error).__name__}.") from None


def send_test(channel: Channel, now: datetime) -> str:
    """Send a test at once, bypassing the queue. Returns what went wrong, or blank."""
    uid = uuid4()
    try:
        addresses = kind_of(channel).recipients(channel)
        # For a pager, open an incident and close it again, to test both.
        for closes in (False, True) if channel.pages else (False,):
            message = Message(
                severity=Severity.INFO.value,
                title="A test from Truant",
                url=f"{settings.SITE_URL}/",
                at=str(iso(now)),
                lead="This channel works. Nothing is wrong.",
                incident=incident_of(f"test:{uid}"),
                closes=closes,
            )
            refused = send(channel, message, uid, addresses)
    except Failure as failure:
        return str(failure)
    return " ".join(map(str, refused.values()))
