"""Calls the API of a hosted pager, whose keys and options are written as an Apprise URL."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from notifications.channels import posting
from notifications.channels.apprise import load_plugin, plugin_of
from notifications.channels.base import ChannelKind, Destination
from notifications.channels.failure import Failure, Suspect, http_failure
from notifications.channels.message import Message

_ABOUT_THE_KEY = re.compile(rb"(routing|api|integration)[ _]?key|key format", re.I)
# Bytes. The longest real answer is a page of Opsgenie's alerts.
_LONGEST_ANSWER = 2**20


@dataclass(frozen=True, slots=True)
class Account:
    """What a channel's URL says."""

    plugin: Any
    """Apprise's plugin, which holds the checked values. It never sends."""
    options: dict[str, Any]
    """Only what the URL spells out. The plugin cannot tell that from its own defaults."""

    def call(
        self, method: str, url: str, allow_404: bool = False, **request: Any
    ) -> dict[str, Any]:
        """The answer's JSON object, or an empty one. Raises Failure unless the status is 2xx."""
        request |= {
            "timeout": self.plugin.request_timeout,
            "verify": self.plugin.verify_certificate,
        }
        with posting.request(method, url, **request) as response:
            body = posting.read_body(response, _LONGEST_ANSWER)
        status = response.status_code
        if status == 404 and allow_404:
            return {}
        if status == 401 or (status in (400, 422) and _ABOUT_THE_KEY.search(body)):
            # A 400 or 422 usually ends the retries. This message must wait for the right key.
            why = f"It answered {status}: it does not accept the key in the URL."
            raise Failure(why, suspect=Suspect.CHANNEL)
        if not 200 <= status < 300:
            # Opsgenie has a header of its own for how long a rate limit lasts.
            period = response.headers.get("X-RateLimit-Period-In-Sec", "") if status == 429 else ""
            retry_after = response.headers.get("Retry-After", period)
            raise http_failure(status, {"Retry-After": retry_after})
        try:
            answer = json.loads(body)
        except (ValueError, RecursionError):
            return {}
        return answer if isinstance(answer, dict) else {}


def hosted_pager(label: str, page: Callable[[Account, Message], None]) -> ChannelKind:
    def send(channel: Destination, message: Message, uid: UUID, addresses: Sequence[str]) -> None:
        page(_account(channel), message.marked_if_late())

    return ChannelKind(label, ("url",), send, _account, check_url=load_plugin, is_pager=True)


def _account(channel: Destination) -> Account:
    from apprise.plugins import url_to_dict

    return Account(plugin_of(channel), url_to_dict(channel.url))
