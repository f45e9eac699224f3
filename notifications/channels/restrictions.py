"""What the URL of a channel may not do if a team's admin entered it."""

import re
import sys
from typing import Any

from django.core.exceptions import ValidationError

from notifications.channels.apprise import load_plugin, speaks_http
from notifications.channels.base import Destination
from notifications.channels.kinds import kind_of
from truant import private_networks

# Apprise's plugins that are not HTTP, but connect with Python's sockets in the sending thread,
# where `public_only` sees it. Any other could use a thread of its own, a program or a local socket.
_PLAIN_SOCKETS = {"NotifyAMQP", "NotifyAprs", "NotifyEmail", "NotifyIRC", "NotifyRSyslog"}
# These use the server's print queue, and its key files.
_NEVER = {"cups", "vapid"}
_FILE_OPTION = re.compile(r".*file|pgp.*|.*wkd|attach|.*cert|.*pem|store")


def check_new_url(channel: Destination) -> None:
    """Raises ValidationError or PrivateAddress."""
    if _is_read_by_apprise(channel):
        check_options(channel)
        _check_host(load_plugin(channel.url))
    else:
        private_networks.check_url(channel.url)


def _is_read_by_apprise(channel: Destination) -> bool:
    return kind_of(channel).check_url is load_plugin


def check_options(channel: Destination) -> None:
    """Raises ValidationError if Apprise would use the server's files. It reads only the URL."""
    if not (_is_read_by_apprise(channel) and channel.url.isprintable()):
        return
    from apprise.plugins import N_MGR, url_to_dict

    if not (parsed := url_to_dict(channel.url)):
        return  # Apprise cannot load it at all.
    plugin = N_MGR[parsed["schema"]]
    if plugin.__module__.split(".")[2] in _NEVER or not (
        speaks_http(plugin) or plugin.__name__ in _PLAIN_SOCKETS
    ):
        raise ValidationError(f"Only an admin of the instance can use {parsed['schema']}://.")
    options = {name.lower() for name in parsed.get("qsd", {})}
    files = {name for name in options if _FILE_OPTION.fullmatch(name)}
    # Elsewhere, a template is the name of one that the service keeps.
    modules = (sys.modules[base.__module__] for base in plugin.__mro__)
    own = (module for module in modules if module.__name__ != "apprise.plugins.base")
    if any(hasattr(module, "AppriseAttachment") for module in own):
        files |= options & {"template"}
    if files:
        raise ValidationError(
            f"The option {min(files)[:40]} uses a file on Truant's server, "
            "so only an admin of the instance can set it."
        )


def _check_host(plugin: Any) -> None:
    """Raises PrivateAddress. In most of Apprise's URLs, what looks like a host is a secret key."""
    if host := getattr(plugin, "smtp_host", None):
        private_networks.check_host(host)
    elif "host" in plugin.template_tokens and getattr(plugin, "mode", "") != "cloud":
        private_networks.check_host(plugin.host or "")
