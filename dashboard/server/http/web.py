"""Runs the application in uvicorn, within the limits on clients."""

import asyncio
import gc
import resource
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import FrameType
from typing import Any

import uvicorn

from dashboard.server.http.asgi import Application
from dashboard.server.http.connections import Connection, Limits, OpenConnections
from scanner.clock_setback import mend_clock_setback
from truant.runs import uptime
from truant.runs.ingest.writer import Writer

# Each thread's connection to the database, static files, mail, and connections being dropped.
_FILES_FOR_OTHER_USES = 128
_KERNEL_BUFFER = 64 * 1024


def serve(listener: socket.socket) -> None:
    """Answer requests until SIGINT or SIGTERM, which is then raised again. It starts threads."""
    writer = Writer(mend_clock_setback)
    application = Application(writer)
    connections = OpenConnections(Limits(connections=_claim_files()), writer.note_lost_report)
    # The garbage collector need not search what start-up made, which lives for good.
    gc.freeze()
    writer.start()
    Server(application, connections, writer.beat).run([listener])


def _claim_files() -> int:
    """Raise the limit on open files as far as it helps. Returns how many connections fit."""
    wanted = Limits().connections + _FILES_FOR_OTHER_USES
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    files = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    if 0 <= soft < files:
        resource.setrlimit(resource.RLIMIT_NOFILE, (files, hard))
    return max(files - _FILES_FOR_OTHER_USES, files // 2)


class Server(uvicorn.Server):
    """Calls `beat` from the event loop every second, for as long as it can take requests."""

    def __init__(
        self, application: Any, connections: OpenConnections, beat: Callable[[], None]
    ) -> None:
        protocol: Any = partial(Connection, connections)
        config = uvicorn.Config(
            application,
            http=protocol,
            lifespan="off",
            ws="none",
            access_log=False,  # Keys and tokens travel in URLs.
            log_config=None,
            server_header=False,
            timeout_graceful_shutdown=5,
        )
        super().__init__(config)
        self._connections, self._beat = connections, beat
        self._wake = asyncio.Event()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        # The kernel would otherwise take megabytes of a download at once, and a slow reader
        # would seem for minutes to be reading nothing. Connections inherit the option.
        for listener in sockets or ():
            with suppress(OSError):  # Some sandboxes lack it.
                listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _KERNEL_BUFFER)
        await super().startup(sockets)

    async def main_loop(self) -> None:
        """uvicorn's own wakes ten times a second, which was most of an idle server's work."""
        loop = asyncio.get_running_loop()
        # A tick with the count 0 renews the Date header, and says whether to stop.
        while not await self.on_tick(0):
            loop.call_later(uptime.BEAT, self._wake.set)
            self._connections.each_second()
            self._beat()
            await self._wake.wait()
            self._wake.clear()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        super().handle_exit(sig, frame)
        asyncio.get_running_loop().call_soon_threadsafe(self._wake.set)
