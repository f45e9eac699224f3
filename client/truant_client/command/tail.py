"""The end of what a command printed, with its secrets masked."""

from __future__ import annotations

import _thread
import os

from truant_client.events import TEXT_LIMIT
from truant_client.masking import Secrets, blot, blots_to_masks

TAIL_BYTES = 4 * TEXT_LIMIT
# With room before the tail for the longest value that Linux lets a variable have.
_KEPT_BYTES = TAIL_BYTES + 128 * 1024


class Tail:
    """Keeps each stream apart, because the other may be read between two halves of a secret."""

    def __init__(self) -> None:
        self._lock = _thread.allocate_lock()
        self._streams: dict[int, bytearray] = {}
        # Which stream wrote how many bytes, in order.
        self._turns: list[tuple[int, int]] = []

    def add(self, stream: int, data: bytes) -> None:
        if not (size := len(data)):
            return
        with self._lock:
            kept = self._streams.setdefault(stream, bytearray())
            kept += data[-_KEPT_BYTES:]
            del kept[:-_KEPT_BYTES]
            if self._turns and self._turns[-1][0] == stream:
                size += self._turns.pop()[1]
            self._turns.append((stream, size))
            if len(self._turns) > 2 * TAIL_BYTES:
                del self._turns[:-TAIL_BYTES]

    def text(self, secrets: Secrets) -> str:
        # Latin-1 makes one character of each byte, so the turns' sizes still apply.
        values = [os.fsencode(value).decode("latin-1") for value in secrets.values]
        with self._lock:
            streams = {n: blot(kept.decode("latin-1"), values) for n, kept in self._streams.items()}
            turns = self._turns[::-1]
        ends = {stream: len(text) for stream, text in streams.items()}
        pieces, room = [], TAIL_BYTES
        for stream, size in turns:
            end, taken = ends[stream], min(size, room)
            pieces.append(streams[stream][end - taken : end])
            ends[stream], room = end - taken, room - taken
        return blots_to_masks("".join(pieces[::-1])).encode("latin-1").decode(errors="replace")
