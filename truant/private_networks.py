"""Keeps an address that a team's admin entered away from this server and from private networks.

`check_host` gives a clear error when the address is saved. It cannot be the defence, because a name
may resolve to something else later. The defence is `public_only`, which checks each socket as it
connects. No library offers one hook for HTTP, SMTP and the rest, so it wraps the socket's own
methods, from its first use on. Outside a `public_only` block they act as before.
"""

import ipaddress
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings

from truant.background import in_background
from truant.judge.patterns import matches

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
_LOOK_UP_SECONDS = 2
_PUBLIC_IPV6 = ipaddress.ip_network("2000::/3")
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
# Python may call these public: the IETF's protocol assignments, and Azure's host services.
_ALSO_PRIVATE = [ipaddress.ip_network("192.0.0.0/24"), ipaddress.ip_network("168.63.129.16/32")]
_NOBODYS_ADDRESS = ipaddress.ip_address("203.0.113.254")


class PrivateAddress(PermissionError):
    def __init__(self) -> None:
        super().__init__(
            "This address leads to Truant's own server or to a private network. An admin of the "
            "instance can enter it, or allow its host in TRUANT_ALLOWED_PRIVATE_HOSTS."
        )


@dataclass
class _Guard:
    of_allowed_names: set[str] = field(default_factory=set)
    """The addresses that the allowed names have resolved to."""
    has_refused: bool = False


_guard: ContextVar[_Guard | None] = ContextVar("guard", default=None)


def check_host(host: str) -> None:
    """Raises PrivateAddress. It connects to nothing, and passes a name that does not resolve."""
    host = host.strip("[]").rstrip(".").lower()
    if _is_allowed_name(host):
        return
    addresses = ["127.0.0.1"] if f".{host}".endswith(".localhost") else []
    # The resolver also reads the odd spellings of a number, such as 0x7f.1.
    with suppress(OSError, ValueError):
        found = in_background(lambda: socket.getaddrinfo(host.partition("%")[0], None))
        addresses = [str(entry[4][0]) for entry in found.result(_LOOK_UP_SECONDS)]
    if not all(map(_may_reach, addresses)):
        raise PrivateAddress


def check_url(url: str) -> None:
    """The same for an http or https URL."""
    from urllib3.util import parse_url

    # `requests` reads a URL with urllib3, which differs from `urlsplit` on backslashes and escapes.
    with suppress(ValueError):
        check_host(parse_url(url).host or "")


@contextmanager
def public_only(applies: bool = True) -> Iterator[None]:
    """Refuse private addresses in this thread. Raises PrivateAddress, even if a library hid it."""
    if not applies:
        yield
        return
    _wrap_sockets()
    _wrap_requests()
    token = _guard.set(guard := _Guard())
    try:
        yield
    except Exception:
        if guard.has_refused:
            raise PrivateAddress from None
        raise
    finally:
        _guard.reset(token)


def _is_allowed_name(host: str) -> bool:
    host = host.rstrip(".").lower()
    names = (entry for entry in settings.ALLOWED_PRIVATE_HOSTS if isinstance(entry, str))
    return any(matches(name, host) for name in names)


def _may_reach(text: str) -> bool:
    address = _unwrapped(ipaddress.ip_address(text.partition("%")[0]))
    networks = (entry for entry in settings.ALLOWED_PRIVATE_HOSTS if not isinstance(entry, str))
    return any(address in network for network in networks) or _is_public(address)


def _unwrapped(address: Address) -> Address:
    """The IPv4 address that an IPv6 address stands for, if any."""
    if isinstance(address, ipaddress.IPv4Address):
        return address
    if address in _NAT64:
        return ipaddress.IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address


def _is_public(address: Address) -> bool:
    if not address.is_global or address.is_multicast:
        return False
    if address.version == 6 and address not in _PUBLIC_IPV6:
        return False
    # A machine that may bind to any address, as for a floating one, cannot tell its own this way.
    is_own = _can_bind(address) and not _can_bind(_NOBODYS_ADDRESS)
    return not (is_own or any(address in network for network in _ALSO_PRIVATE))


def _can_bind(address: Address) -> bool:
    family = socket.AF_INET if address.version == 4 else socket.AF_INET6
    with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.bind((str(address), 0))
        return True
    return False


@cache
def _wrap_sockets() -> None:
    look_up = socket.getaddrinfo

    def noting_allowed_names(host: Any, *args: Any, **options: Any) -> Any:
        found = look_up(host, *args, **options)
        if (guard := _guard.get()) and isinstance(host, str) and _is_allowed_name(host):
            guard.of_allowed_names.update(str(entry[4][0]) for entry in found)
        return found

    def checked(method: Callable[..., Any]) -> Callable[..., Any]:
        def call(sock: socket.socket, *args: Any) -> Any:
            if guard := _guard.get():
                args = (*args[:-1], _checked_address(sock, args[-1], guard))
            return method(sock, *args)

        return call

    socket.getaddrinfo = noting_allowed_names
    for name in ("connect", "connect_ex", "sendto"):
        setattr(socket.socket, name, checked(getattr(socket.socket, name)))


def _checked_address(sock: socket.socket, address: Any, guard: _Guard) -> tuple[Any, ...]:
    """With any name replaced by the number that was checked, so that it is not resolved again."""
    if sock.family in (socket.AF_INET, socket.AF_INET6):
        number = str(socket.getaddrinfo(address[0] or None, address[1], sock.family)[0][4][0])
        if number in guard.of_allowed_names or _may_reach(number):
            return (number, *address[1:])
    guard.has_refused = True
    raise PrivateAddress


@cache
def _wrap_requests() -> None:
    """`requests` would lend a team the server's `.netrc`, and hide the address behind a proxy."""
    from requests import adapters, sessions, utils

    read_netrc, send = sessions.get_netrc_auth, adapters.HTTPAdapter.send

    def without_netrc(*args: Any, **options: Any) -> Any:
        return None if _guard.get() else read_netrc(*args, **options)

    def past_the_proxy(adapter: Any, request: Any, **options: Any) -> Any:
        guard = _guard.get()
        if guard and (proxy := utils.select_proxy(request.url, options.get("proxies"))):
            if _is_allowed_name(urlsplit(f"//{proxy.rpartition('//')[2]}").hostname or ""):
                # The proxy does the connecting, so this is the last check that we can make.
                guard.has_refused = True
                check_url(request.url)
                guard.has_refused = False
            else:
                options["proxies"] = {}
        return send(adapter, request, **options)

    sessions.get_netrc_auth = without_netrc
    adapters.HTTPAdapter.send = past_the_proxy  # type: ignore[method-assign,assignment]
