"""One HTTP POST to Truant. It is written on a socket because http.client is slow to import."""

from __future__ import annotations

import _socket
import os
import sys
import time

from truant_client.settings import Settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ssl import SSLContext

TIMEOUT = 3.0
ANSWER_LIMIT = 65536
HEADERS = {"Content-Type": "application/json", "User-Agent": "truant-client"}

_tls: list[SSLContext] = []


class Answer:
    """A status and a body. The status is 0 when no answer came, and the body then says why."""

    def __init__(self, status: int, body: str, *, misconfigured: bool = False) -> None:
        self.status = status
        self.body = body
        self.accepted = 200 <= status < 300
        # Refused events are dropped, so a 400 counts only if it is JSON, not a proxy's own page.
        self.refused = status == 413 or (status in (400, 422) and body.lstrip().startswith("{"))
        self.misconfigured = misconfigured or (300 <= status < 500 and status not in (408, 429))

    @property
    def reason(self) -> str:
        if not self.status:
            return self.body
        if 300 <= self.status < 400:
            return f"HTTP {self.status}: set TRUANT_URL to the address that it redirects to"
        detail = " ".join(self.body.split())[:500] if self.body.startswith("{") else ""
        return f"HTTP {self.status} {detail}".strip()


def post(settings: Settings, endpoint: str, body: bytes) -> Answer:
    """Never raises, never follows a redirect, and keeps the key out of the answer."""
    try:
        if not (
            settings.key.isascii() and settings.key.replace("-", "").replace("_", "").isalnum()
        ):
            raise ValueError("TRUANT_KEY is not a key; `truant key create SERVICE` prints one")
        status, text = _exchange(f"{settings.url}/{endpoint}/{settings.key}", body)
        misconfigured = False
    except Exception as error:
        # A certificate that does not verify is a ValueError too.
        status, text, misconfigured = 0, str(error) or repr(error), isinstance(error, ValueError)
    return Answer(status, without_key(text, settings), misconfigured=misconfigured)


def without_key(text: str, settings: Settings) -> str:
    # Real keys are long. Hiding a short dummy key such as "x" would garble ordinary text.
    return text.replace(settings.key, "[key]") if len(settings.key) >= 16 else text


def _exchange(url: str, body: bytes) -> tuple[int, str]:
    scheme, _, rest = url.partition("://")
    scheme = scheme.lower()
    authority, _, path = rest.partition("/")
    host, colon, port = authority.rpartition(":")
    if not colon or "]" in port:
        host, port = authority, "443" if scheme == "https" else "80"
    if scheme not in ("http", "https") or not port.isdecimal() or "@" in host or " " in url:
        raise ValueError("TRUANT_URL must look like https://truant.example or http://host:8000")
    proxy = os.environ.get(f"{scheme}_proxy") or os.environ.get(f"{scheme.upper()}_PROXY")
    if proxy and host not in ("localhost", "127.0.0.1", "[::1]"):
        return _through_proxy(url, body)
    headers = {**HEADERS, "Host": authority, "Content-Length": len(body), "Connection": "close"}
    head = f"POST /{path} HTTP/1.1\r\n" + "".join(f"{k}: {v}\r\n" for k, v in headers.items())
    deadline = time.monotonic() + TIMEOUT
    connection = _connect(host.strip("[]"), int(port), scheme == "https", deadline)
    try:
        connection.settimeout(_seconds_left(deadline))
        connection.sendall(head.encode() + b"\r\n" + body)
        return _read_answer(connection, deadline)
    finally:
        connection.close()


def _connect(host: str, port: int, secure: bool, deadline: float) -> _socket.socket:
    context = _tls_context() if secure else None
    # `_socket` loads faster, but TLS needs `socket`, and gevent patches only `socket`.
    sockets = sys.modules.get("socket") if secure or "gevent" in sys.modules else None
    sockets = sockets or _socket
    # Bytes skip the slow import of the IDNA codec.
    name = host.encode() if host.isascii() else host
    addresses = sockets.getaddrinfo(name, port, 0, _socket.SOCK_STREAM)
    failure = OSError(f"{host} has no address")
    for tried, (family, kind, protocol, _, address) in enumerate(addresses):
        connection = None
        try:
            connection = sockets.socket(family, kind, protocol)
            # An unroutable IPv6 address must leave time for the IPv4 one.
            connection.settimeout(_seconds_left(deadline) / min(2, len(addresses) - tried))
            # Or a request that follows a TLS handshake may wait 40 ms for a delayed ACK.
            connection.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
            connection.connect(address)
        except OSError as error:
            failure = error
            if connection:
                connection.close()
        else:
            return context.wrap_socket(connection, server_hostname=host) if context else connection
    raise failure


def _tls_context() -> SSLContext:
    if not _tls:
        import ssl

        _tls.append(ssl.create_default_context())
    return _tls[0]


def _read_answer(connection: _socket.socket, deadline: float) -> tuple[int, str]:
    data = b""
    while len(data) < ANSWER_LIMIT and not (data[9:10] == b"2" and b"\r\n\r\n" in data):
        connection.settimeout(_seconds_left(deadline))
        received = connection.recv(ANSWER_LIMIT)
        if not received:
            break
        data += received
    if not (data.startswith(b"HTTP/1.") and data[9:12].isdigit()):
        raise ConnectionError("the connection closed without an HTTP answer")
    head, _, body = data.partition(b"\r\n\r\n")
    if b"transfer-encoding: chunked" in head.lower():
        body = b"".join(body.split(b"\r\n")[1::2])
    return int(data[9:12]), body.decode(errors="replace")


def _through_proxy(url: str, body: bytes) -> tuple[int, str]:
    from urllib import request

    # Only these handlers: the default set would follow a redirect with a GET and call it success.
    opener = request.OpenerDirector()
    secure = request.HTTPSHandler(context=_tls_context() if url[:6].lower() == "https:" else None)
    for handler in (request.ProxyHandler(), request.HTTPHandler(), secure):
        opener.add_handler(handler)
    with opener.open(request.Request(url, body, HEADERS), timeout=TIMEOUT) as answer:
        return answer.status, answer.read(ANSWER_LIMIT).decode(errors="replace")


def _seconds_left(deadline: float) -> float:
    left = deadline - time.monotonic()
    if left <= 0:
        raise TimeoutError("timed out")
    return left
