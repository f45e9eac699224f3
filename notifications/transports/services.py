"""Sends a message through Apprise: to chat, push and paging services."""

import re
import threading
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

import requests
from apprise import NotifyType
from apprise.conversion import convert_between
from django.core.exceptions import ValidationError
from django.utils import timezone

from catalog.models import Severity
from notifications.message import Escape, Message
from notifications.models import Channel
from notifications.transports.failure import Failure, http_failure, unreachable
from notifications.transports.mentions import defuse
from notifications.transports.plugins import load_plugin

_TYPES = {
    Severity.CRITICAL.value: NotifyType.FAILURE,
    Severity.WARNING.value: NotifyType.WARNING,
    Severity.INFO.value: NotifyType.INFO,
}
_LATE = timedelta(minutes=5)
_watch = threading.local()
_send_request = requests.Session.send


def _watched_send(session: requests.Session, request: Any, **options: Any) -> requests.Response:
    failures: list[Failure] | None = getattr(_watch, "failures", None)
    if failures is None:
        return _send_request(session, request, **options)
    try:
        response = _send_request(session, request, **options)
    except requests.RequestException as error:
        failures.append(unreachable(error))
        raise
    if response.status_code >= 300:
        failures.append(http_failure(response.status_code, response.headers))
    if response.status_code == 429:
        # Some plugins would sleep for as long as they are told to, and then try again.
        raise failures[-1]
    return response


# A plugin says only whether it succeeded. The status and Retry-After are read on their way to it.
requests.Session.send = _watched_send  # type: ignore[method-assign,assignment]


def send(channel: Channel, message: Message, uid: UUID, addresses: Sequence[str]) -> None:
    try:
        plugin = load_plugin(channel.url)
    except ValidationError as error:
        raise Failure(error.messages[0]) from None
    if channel.pages:
        _key_the_page(plugin, message)
    title, body = _words(plugin, _dated(message), str if channel.pages else _escape_for(plugin))
    kind = NotifyType.SUCCESS if message.closes else _TYPES[message.severity]
    failures = _watch.failures = list[Failure]()
    if not plugin.notify(body, title, kind, overflow="truncate", body_format="text"):
        raise failures[-1] if failures else Failure(f"{plugin.service_name} did not accept it.")


def _key_the_page(plugin: Any, message: Message) -> None:
    plugin.action = "map"
    if hasattr(plugin, "dedup"):
        plugin.dedup, plugin.click = message.incident, message.url
    else:
        plugin.entity_id = message.incident


def _dated(message: Message) -> Message:
    """Ages count from when it was written, so a message that arrives late says when that was."""
    written = datetime.fromisoformat(message.at)
    if timezone.now() - written < _LATE:
        return message
    lead = f"Delayed: this is as of {written:%d %b, %H:%M} UTC. {message.lead}".rstrip()
    return replace(message, lead=lead)


def _escape_for(plugin: Any) -> Escape:
    if plugin.service_name != "Discord" or plugin.resolve_format("text") != "text":
        return defuse
    # Discord reads Markdown even in plain text.
    return lambda text: re.sub(r"[\\*_~`|]", r"\\\g<0>", defuse(text))


def _words(plugin: Any, message: Message, escape: Escape) -> tuple[str, str]:
    title = escape(message.title)
    # Where a service has no field for the title, or one limit for both, it takes from the body.
    shared = plugin.title_maxlen <= 0 or plugin.overflow_amalgamate_title
    wire_format = plugin.resolve_format("text")

    def fits(body: str) -> bool:
        whole = f"{title}\n\n{body}" if shared else body
        return len(convert_between("text", wire_format, whole)) + 16 <= plugin.body_maxlen

    return title, message.text_that_fits(fits, escape)
