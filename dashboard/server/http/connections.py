"""Limits on what clients can hold: time, connections and memory.

uvicorn only closes a connection that stays silent after an answer. It waits without end for a
first request, for the rest of a request and for a client to read, and it accepts connections until
the process has no file left for the database. `Connection` adds the limits to its protocol.
"""

import asyncio
import json
from collections.abc import Callable, Iterable, Sized
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from uvicorn.protocols.http.flow_control import HIGH_WATER_LIMIT, FlowControl
from uvicorn.protocols.http.httptools_impl import (
    STATUS_LINE,
    HttpToolsProtocol,
    RequestResponseCycle,
)

from truant.runs.protocols.exchange import Answer

SEND_AT_ONCE = "truant.send_at_once"
"""The key, in a request's ASGI scope, of a faster way to send an `Answer`."""
NOT_A_REPORT = "truant.not_a_report"
"""The key that the application sets in the scope of a request that no job depends on."""
PEER = "truant.peer"
"""The key of the connection's own address and port: `client` follows X-Forwarded-For."""
# The parser queues every request in what it is given, so it is given little at a time.
_BYTES_PER_PARSE = 4096


@dataclass(frozen=True, slots=True)
class Limits:
    connections: int = 4096
    bulky_connections: int = 64
    """How many may hold over 64 KiB of a request or of an answer in memory."""
    head_bytes: int = 64 * 1024
    patience: int = 30
    """Seconds for which a client may keep the server waiting without sending or reading."""
    bytes_per_second: int = 500
    """A client earns a second of patience back with this many bytes, so a trickle runs out."""
    total_wait: int = 3600
    """Seconds for which one request and its answer may keep the server waiting, at any speed."""


class OpenConnections:
    """One server's connections. When there are too many, it drops the one silent for longest.

    `on_loss` is called when a client that was not at fault may have lost a report that way.
    """

    def __init__(self, limits: Limits, on_loss: Callable[[], None]) -> None:
        self.limits = limits
        self._on_loss = on_loss
        # Both are ordered sets, with the connection that was active last at the end.
        self._all: dict[Connection, None] = {}
        self._bulky: dict[Connection, None] = {}

    def each_second(self) -> None:
        """Time is counted in these calls, so no client is blamed for a pause of the server's."""
        for connection in list(self._all):
            connection.count_second()

    def add(self, connection: "Connection") -> None:
        if len(self._all) >= self.limits.connections and not self._drop_one(self._all):
            self._on_loss()
            connection.transport.abort()
        else:
            self._all[connection] = None

    def note_activity(self, connection: "Connection", is_bulky: bool) -> None:
        if connection not in self._all:
            return
        self.remove(connection)
        self._all[connection] = None
        if is_bulky:
            if len(self._bulky) >= self.limits.bulky_connections:
                self._drop_one(self._bulky)
            self._bulky[connection] = None

    def remove(self, connection: "Connection") -> None:
        self._all.pop(connection, None)
        self._bulky.pop(connection, None)

    def _drop_one(self, candidates: Iterable["Connection"]) -> bool:
        """A request that the server is working on is never dropped, so there may be none."""
        if (stalest := next((c for c in candidates if c.waits_for_client), None)) is None:
            return False
        if stalest.may_be_sending_report:
            self._on_loss()
        stalest.drop()
        return True


class Connection(HttpToolsProtocol):
    def __init__(self, open_connections: OpenConnections, **uvicorn_arguments: Any) -> None:
        super().__init__(**uvicorn_arguments)
        self._open = open_connections
        self._limits = open_connections.limits
        # uvicorn's `cycle` is the last request to arrive, which may be queued behind this one.
        self._answering: RequestResponseCycle | None = None
        self._unparsed = bytearray()
        self._bytes_outside_body = 0
        self._unsent = 0
        self._start_waiting_anew()

    def _start_waiting_anew(self) -> None:
        self._patience = float(self._limits.patience)
        self._seconds_waited = self._silent_seconds = self._bytes_received = 0

    @property
    def waits_for_client(self) -> bool:
        """Whether the next move is the client's: to send a request or its rest, or to read."""
        request = self._answering
        if request is None or request.response_complete:
            return True
        return request.more_body or self.flow.write_paused

    @property
    def may_be_sending_report(self) -> bool:
        """Whether part of a request arrived a moment ago, and it is not known to be for a page."""
        request = self._answering
        if request and not request.response_complete and NOT_A_REPORT in request.scope:
            return False
        is_recent = self._silent_seconds <= 1
        return is_recent and self._bytes_received > 0 and not self.flow.write_paused

    def count_second(self) -> None:
        self._note_reading()
        if self.waits_for_client:
            self._patience -= 1
            self._silent_seconds += 1
            self._seconds_waited += 1
            if self._patience < 0 or self._seconds_waited > self._limits.total_wait:
                self.drop()

    def drop(self) -> None:
        self._open.remove(self)
        # `close` would wait until the client has read what is buffered for it.
        self.transport.abort()

    def _note_progress(self, size: int) -> None:
        earned = size / self._limits.bytes_per_second
        self._patience = min(self._patience + earned, self._limits.patience)
        self._silent_seconds = 0
        is_bulky = self._bytes_received > HIGH_WATER_LIMIT or self.flow.write_paused
        self._open.note_activity(self, is_bulky)

    def _note_reading(self) -> None:
        """What the client has read shows only as a drop in what is still buffered for it."""
        before, self._unsent = self._unsent, self.transport.get_write_buffer_size()
        if self._unsent < before:
            self._note_progress(before - self._unsent)

    def _parse(self) -> None:
        while self._unparsed and not self.pipeline and not self.transport.is_closing():
            part = self._unparsed[:_BYTES_PER_PARSE]
            del self._unparsed[:_BYTES_PER_PARSE]
            self._bytes_outside_body += len(part)
            super().data_received(part)  # type: ignore[arg-type]
            if self._bytes_outside_body > self._limits.head_bytes:
                self.send_400_response("The request's headers are too large.")

    def send_400_response(self, msg: str) -> None:
        """The API's errors are all JSON, even for a request that is not HTTP beyond its path."""
        if not getattr(self, "url", b"").startswith(b"/api/"):
            super().send_400_response(msg)
            return
        body = json.dumps({"detail": msg}).encode()
        head = b"content-type: application/json\r\ncontent-length: %d\r\nconnection: close\r\n\r\n"
        self.transport.write(STATUS_LINE[400] + head % len(body) + body)
        self.transport.close()

    def _send_at_once(self, answer: Answer) -> bool:
        """Send a whole answer, in the usual case. Returns False if it must go through ASGI.

        ASGI's `send` checks and formats each header anew, which is a fifth of the loop's work on
        a ping.
        """
        request = self._answering
        assert request
        unusual = request.disconnected or request.scope["method"] == "HEAD"
        if unusual or not request.keep_alive or self.flow.write_paused:
            return False
        request.response_started = request.response_complete = True
        self.transport.write(_encode(answer, *request.default_headers))
        self.on_response_complete()
        return True

    # The rest extends the callbacks of asyncio, of the parser and of uvicorn.

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.flow = _PipelineFlowControl(transport, self.pipeline)
        self._open.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._open.remove(self)
        if self._answering and not self._answering.response_complete:
            self._answering.disconnected = True
            self._answering.message_event.set()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._bytes_received += len(data)
        self._note_progress(len(data))
        self._unparsed += data
        self._parse()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._note_reading()
        self._note_progress(0)

    def resume_writing(self) -> None:
        super().resume_writing()
        self._note_reading()

    def on_headers_complete(self) -> None:
        super().on_headers_complete()
        self._bytes_outside_body = 0
        self.scope[SEND_AT_ONCE] = self._send_at_once  # type: ignore[literal-required]
        self.scope[PEER] = self.client  # type: ignore[literal-required]
        if not self.pipeline:
            self._answering = self.cycle

    def on_body(self, body: bytes) -> None:
        super().on_body(body)
        self._bytes_outside_body = 0

    def on_response_complete(self) -> None:
        self._start_waiting_anew()
        if self.transport.is_closing():
            return
        if self.pipeline:
            self._answering = self.pipeline[-1][0]
            super().on_response_complete()
            self._parse()
        else:
            # uvicorn would also start a timer for the idle connection. `count_second` covers that.
            self.flow.resume_reading()


@lru_cache(maxsize=16)
def _encode(answer: Answer, *server_headers: tuple[bytes, bytes]) -> bytes:
    headers = (b"%s: %s\r\n" % header for header in (*server_headers, *answer.all_headers))
    return b"".join((STATUS_LINE[answer.status], *headers, b"\r\n", answer.body))


class _PipelineFlowControl(FlowControl):
    """Reads no more while pipelined requests are queued. uvicorn would, after every answer."""

    def __init__(self, transport: asyncio.Transport, queued: Sized) -> None:
        super().__init__(transport)
        self._queued = queued

    def resume_reading(self) -> None:
        if not self._queued:
            super().resume_reading()
