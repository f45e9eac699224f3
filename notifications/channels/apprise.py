"""Sends a message through Apprise: to chat, push and text message services."""

import json
import sys
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import replace
from functools import cache
from typing import Any
from uuid import UUID

from django.conf import settings
from django.core.exceptions import ValidationError

from notifications.channels.base import ChannelKind, Destination
from notifications.channels.chats import slack, teams
from notifications.channels.failure import (
    ANSWER_TIMEOUT,
    CONNECT_TIMEOUT,
    Failure,
    Suspect,
    http_failure,
    unreachable,
)
from notifications.channels.message import Message
from notifications.channels.styles import CHAT, DISCORD, GOOGLE_CHAT, MARKDOWN, Style
from notifications.channels.targets import by_target

# These schemes act on the machine that Truant runs on, and tell nobody.
_LOCAL = {"blink1", "dbus", "gio", "glib", "gnome", "kde", "macosx", "qt", "syslog", "windows"}
_NEED_TARGETS = {"mailto", "mailtos", "ntfy", "ntfys", "tgram", "twilio"}
NOTIFY_TYPES = {"critical": "failure", "warning": "warning", "info": "info"}
# Characters kept free for the markup that a plugin puts around the title.
_TITLE_MARKUP = 16
# ntfy turns a longer message into an attachment.
_NTFY_BYTES = 4096
_failures: ContextVar[list[Failure]] = ContextVar("failures")
_requested_paths: ContextVar[list[str]] = ContextVar("requested_paths")


def load_plugin(url: str) -> Any:
    """The Apprise plugin for a URL, set up safely. Raises ValidationError if it cannot work."""
    import apprise

    scheme = url.partition("://")[0].lower()
    if scheme in _LOCAL:
        raise ValidationError(f"{scheme}:// acts on Truant's own machine. Use a network service.")
    asset = apprise.AppriseAsset(
        app_id="Truant",
        app_desc="Truant",
        app_url=settings.SITE_URL,
        image_url_mask="",
        image_url_logo="",
    )
    plugin: Any = apprise.Apprise.instantiate(url, asset=asset) if url.isprintable() else None
    if plugin is None or not plugin.enabled:
        raise ValidationError(
            "Apprise cannot use this URL: its scheme is unknown, a part of it is missing or "
            "wrong, or its service needs a library that is not installed. For a plain http or "
            "https address, use the kind webhook."
        )
    if not 0 <= (plugin.port or 0) <= 65_535:
        raise ValidationError("The port in this URL is out of range.")
    if _has_nobody_to_tell(plugin, scheme):
        raise ValidationError("This URL names no valid topic, address, number or chat.")
    # A URL may set these options. An `optional` plugin would report a failure as a success, and
    # retries belong to the delivery queue.
    plugin.optional, plugin.retry, plugin.redirects = False, 0, False
    plugin.socket_connect_timeout = max(plugin.socket_connect_timeout, CONNECT_TIMEOUT)
    plugin.socket_read_timeout = max(plugin.socket_read_timeout, ANSWER_TIMEOUT)
    return plugin


def _has_nobody_to_tell(plugin: Any, scheme: str) -> bool:
    """Plugins drop a target that they cannot read, and complain only when they send."""
    targets = getattr(plugin, "targets", getattr(plugin, "topics", None))
    needed = scheme in _NEED_TARGETS or plugin.template_tokens.get("targets", {}).get("required")
    return targets == [] and bool(needed) and not getattr(plugin, "detect_owner", False)


@cache
def _watch_requests() -> None:
    """Record why HTTP requests fail, in threads that have set `_failures`.

    A plugin reports only success or failure, but we need the status and `Retry-After` too. Apprise
    has no hook for that, so this wraps the method through which all its requests go.
    """
    import requests

    send_request = requests.Session.send

    def watched(session: requests.Session, request: Any, **options: Any) -> requests.Response:
        if (failures := _failures.get(None)) is None:
            return send_request(session, request, **options)
        _requested_paths.get().append(request.path_url)
        try:
            response = send_request(session, request, **options)
        except requests.RequestException as error:
            failures.append(unreachable(error))
            raise
        if response.status_code >= 300:
            failures.append(http_failure(response.status_code, response.headers, response.content))
        if response.status_code == 429:
            # Some plugins would sleep for as long as they are told to, and then try again.
            raise failures[-1]
        return response

    requests.Session.send = watched  # type: ignore[method-assign,assignment]


def plugin_of(channel: Destination) -> Any:
    """Raises Failure if its URL can no longer be used, which is no fault of any message."""
    try:
        return load_plugin(channel.url)
    except ValidationError as error:
        raise Failure(error.messages[0], suspect=Suspect.CHANNEL) from None


def send(
    channel: Destination, message: Message, uid: UUID, recipients: Sequence[str]
) -> dict[str, Failure]:
    _watch_requests()
    plugin, message = plugin_of(channel), message.marked_if_late()
    if not recipients:
        _notify(plugin, message)
    plugins, refused = by_target(plugin), {}
    for name in recipients:
        try:
            _notify(plugins[name], message)
        except Failure as failure:
            if len(recipients) == 1:
                raise
            refused[name] = Failure(f"For {name}: {failure}")
    return refused


def _notify(plugin: Any, message: Message) -> None:
    from apprise import Apprise, NotifyType, OverflowMode

    style, body_format = _style_for(plugin)
    # Titles are plain text, except where the service reads its markup in all text.
    title = (style if style in (DISCORD, GOOGLE_CHAT) else CHAT).escape(message.title)
    body = _body(plugin, message, title, replace(style, under_title=True), body_format)
    _improve_request(plugin, message)
    kind = NotifyType("success" if message.closes else NOTIFY_TYPES[message.severity])
    plugin.overflow_mode = OverflowMode.TRUNCATE
    failures: list[Failure] = []
    _failures.set(failures)
    _requested_paths.set([])
    if not Apprise(plugin).notify(body, title, notify_type=kind, body_format=body_format):
        raise failures[-1] if failures else Failure(f"{plugin.service_name} did not accept it.")
    if _sent_nothing(plugin, _requested_paths.get()):
        raise Failure(f"Apprise sent nothing: it found nobody to tell at {plugin.service_name}.")


def _sent_nothing(plugin: Any, paths: list[str]) -> bool:
    """Some plugins report success when they had nothing to do."""
    if plugin.service_name in ("Emby", "Jellyfin"):
        # These sign in and list the sessions first, and there may be none.
        return not any(path.endswith("/Message") for path in paths)
    return not paths and speaks_http(type(plugin))


def speaks_http(plugin: type) -> bool:
    """Whether the plugin, or a class that it is built on, uses the library `requests`."""
    return any(hasattr(sys.modules[base.__module__], "requests") for base in plugin.__mro__)


def _improve_request(plugin: Any, message: Message) -> None:
    """Apprise gives Slack nothing to preview, and Teams a title that it cuts to one line."""
    service = type(plugin).__name__
    if service == "NotifyWorkflows" and not plugin.template:
        plugin.gen_payload = lambda **given: teams.card(message)
    elif service == "NotifySlack":
        post = plugin._send

        def post_with_preview(url: str, payload: dict[str, Any], **options: Any) -> Any:
            for attachment in payload.get("attachments", []):
                attachment.pop("title", None)
            return post(url, {"text": slack.escape(message.title), **payload}, **options)

        plugin._send = post_with_preview


def _style_for(plugin: Any) -> tuple[Style, str | None]:
    """Also the format to declare to Apprise. With None, it passes the text on unchanged."""
    if plugin.service_name == "Google Chat":
        # Apprise's conversion from Markdown drops backslashes.
        return GOOGLE_CHAT, None
    if plugin.resolve_format("text") == "markdown":
        # Apprise's own conversion to Markdown would put backslashes into the links.
        return MARKDOWN, "markdown"
    if plugin.service_name == "Discord":
        return DISCORD, "text"
    return CHAT, "text"


def _body(plugin: Any, message: Message, title: str, style: Style, body_format: str | None) -> str:
    from apprise.conversion import convert_between

    # The title uses up the body's limit if the service has no title field, or one limit for both.
    shared = plugin.title_maxlen <= 0 or plugin.overflow_amalgamate_title
    wire_format = plugin.resolve_format(body_format)

    def fits(body: str) -> bool:
        whole = f"{title}\n\n{body}" if shared else body
        whole = convert_between(body_format, wire_format, whole) if body_format else whole
        if plugin.service_name == "Slack":
            return len(slack.escape(whole)) <= min(plugin.body_maxlen, slack.LONGEST_TEXT)
        if plugin.service_name == "ntfy":
            return len(json.dumps(whole)) <= _NTFY_BYTES
        return len(whole) + _TITLE_MARKUP <= plugin.body_maxlen

    return message.text_that_fits(fits, style)


KIND = ChannelKind(
    "Apprise: PagerDuty, Telegram, ntfy and more",
    ("url",),
    send,
    warm_up=lambda channel: load_plugin(channel.url),
    check_url=load_plugin,
    recipients=lambda channel: list(by_target(plugin_of(channel))),
    url_help="An Apprise URL, such as pagerduty://KEY@x or tgram://BOT_TOKEN/CHAT_ID.",
)
