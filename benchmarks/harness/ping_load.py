"""Sends pings to any monitor: one at a time, or as fast as it answers."""

import socket
import tempfile
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.ingest import Load, load

_IN_TURN = """
local paths, n = {%s}, 0
request = function()
    n = n + 1
    return wrk.format("GET", paths[n %% #paths + 1])
end
"""


def ping(url: str) -> None:
    """One GET on a new connection, as a job's curl makes.

    An HTTP library would use more processor time than the server that is being timed.
    """
    parts = urlsplit(url)
    request = f"GET {parts.path} HTTP/1.1\r\nHost: {parts.netloc}\r\nConnection: close\r\n\r\n"
    with socket.create_connection((parts.hostname, parts.port), timeout=60) as connection:
        connection.sendall(request.encode())
        answer = b"".join(iter(lambda: connection.recv(4096), b""))
    assert answer.startswith(b"HTTP/1.1 200"), answer


def ping_at_full_rate(urls: Sequence[str], seconds: int) -> Load:
    """Pings these URLs of one server in turn, over 32 connections."""
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder) / "pings.lua"
        script.write_text(_IN_TURN % ",".join(f'"{urlsplit(url).path}"' for url in urls))
        return load(urls[0], script, seconds)
