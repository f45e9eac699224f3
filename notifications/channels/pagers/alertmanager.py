"""Prometheus Alertmanager, through version 2 of its API.

It differs from the hosted pagers in two ways. It knows an alert by its labels, so a change of
severity ends one alert and starts another. And it keeps alerts only in memory, so they must be
posted again and again: `notifications.firing` does that.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import unquote_to_bytes, urlsplit
from uuid import UUID

from django.core.exceptions import ValidationError
from django.utils import timezone
from django.utils.http import parse_http_date_safe

from notifications.channels import posting
from notifications.channels.base import ChannelKind, Destination
from notifications.channels.failure import Failure, http_failure
from notifications.channels.message import Message
from notifications.channels.pagers import incident
from truant.catalog.validators import is_http_url
from truant.judge.times import iso

LIFETIME = timedelta(days=7)
"""How long an alert outlives its last posting. Alertmanager calls an expired alert resolved, which
would be false if Truant had merely stopped, so this outlasts a long weekend."""
_PATH = "/api/v2/alerts"
# Alertmanager sets no limit, but it passes annotations on to services that do.
_DESCRIPTION = 8000


def send(channel: Destination, message: Message, uid: UUID, addresses: Sequence[str]) -> None:
    _send_batch(channel, [message])


def _send_batch(channel: Destination, messages: Sequence[Message]) -> None:
    post(channel, [alert for message in messages for alert in _changed_alerts(message)])


def _changed_alerts(message: Message) -> list[Message]:
    """News with another severity also ends the alert that has the old one."""
    earlier = replace(message, severity=message.open_severity or message.severity, closes=True)
    if message.closes:
        return [earlier]
    return [message] if earlier.severity == message.severity else [message, earlier]


def post(channel: Destination, messages: Sequence[Message]) -> None:
    """Post one alert for each message, which ends it if the message `closes`."""
    its_time = _post(channel, [_alert(message) for message in messages])
    # If Alertmanager's clock is behind ours, an end looks to it as if it were still to come, and
    # it then keeps the later end that it already has. So we end the alert again, by its own clock.
    if early := [one for one in messages if one.closes and its_time and one.at > its_time]:
        _post(channel, [_alert(message) | {"endsAt": its_time} for message in early])


def endpoint(url: str) -> str:
    """Where alerts are posted, without any user and password."""
    parts = urlsplit(url)
    path = parts.path.rstrip("/").removesuffix(_PATH) + _PATH
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], path=path, fragment="").geturl()


def _post(channel: Destination, alerts: list[dict[str, Any]]) -> str | None:
    """Returns the time by Alertmanager's clock, if its answer gives it."""
    parts = urlsplit(channel.url)
    login: Any = tuple(unquote_to_bytes(part or "") for part in (parts.username, parts.password))
    options = {"json": alerts, "auth": login if any(login) else None}
    with posting.request("POST", endpoint(channel.url), channel.headers, **options) as response:
        body = posting.read_body(response)
    if not 200 <= response.status_code < 300:
        raise http_failure(response.status_code, response.headers)
    if body and "html" in response.headers.get("Content-Type", ""):
        raise Failure("It answered with a web page, which Alertmanager does not. Check the URL.")
    return iso(parse_http_date_safe(response.headers.get("Date", "")))


def _alert(message: Message) -> dict[str, Any]:
    alert = {
        "labels": _labels(message),
        "annotations": _annotations(message),
        "generatorURL": message.url,
    }
    if message.closes:
        return alert | {"endsAt": message.at}
    start = min(datetime.fromisoformat(message.at), now := timezone.now())
    return alert | {"startsAt": iso(start), "endsAt": iso(now + LIFETIME)}


def _labels(message: Message) -> dict[str, str]:
    if kind := message.labels.get("kind"):
        subject = {"alertname": "Truant" + kind.title().replace("_", "")} | message.labels
    else:
        name = "TruantTest" if message.topic.startswith("test:") else "TruantImpaired"
        subject = {"alertname": name, "topic": message.topic}
    return subject | {"severity": message.severity, "source": "truant"}


def _annotations(message: Message) -> dict[str, str]:
    annotations = {
        "summary": incident.summary(message),
        "description": incident.description(message, _DESCRIPTION),
        "acknowledged_by": message.acknowledged_by,
        **incident.facts(message),
        **incident.link_fields(message),
    }
    return {name: value for name, value in annotations.items() if value}


def _check_url(url: str) -> None:
    if not is_http_url(url):
        raise ValidationError("Give Alertmanager's address, such as http://127.0.0.1:9093.")


KIND = ChannelKind(
    "Alertmanager",
    ("url", "headers"),
    send,
    posting.warm_up,
    _check_url,
    is_pager=True,
    send_batch=_send_batch,
    url_help="Its address, such as http://127.0.0.1:9093.",
)
