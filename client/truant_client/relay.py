"""Passes a command's output on as it comes, and keeps the tail."""

from __future__ import annotations

import os
import select

from truant_client.events import TEXT_LIMIT

# Larger than a pipe can be made without privilege, so that one read empties it.
CHUNK = 1 << 20
TAIL_BYTES = 4 * TEXT_LIMIT


class Relay:
    """A pipe that stands in for some of our own descriptors, all of which lead to one place."""

    def __init__(self, descriptors: list[int], tail: bytearray) -> None:
        self.descriptors = descriptors
        self.source, self.inlet = os.pipe()
        self.error: OSError | None = None
        self._tail = tail

    def run(self, command_ended: int) -> None:
        """Copy until the pipe closes, or until the `command_ended` descriptor is readable."""
        poll = select.poll()
        for descriptor in (self.source, command_ended):
            poll.register(descriptor, select.POLLIN)
        try:
            while command_ended not in dict(poll.poll()):
                if not self._copy():
                    return
            os.set_blocking(self.source, False)
            try:
                if not (self._copy() and self._copy()):
                    return
            except BlockingIOError:
                pass
            self._hand_over()
        finally:
            os.close(self.source)

    def _copy(self) -> bool:
        data = os.read(self.source, CHUNK)
        self._tail += data[-TAIL_BYTES:]
        del self._tail[:-TAIL_BYTES]
        rest = memoryview(data)
        while rest:
            try:
                rest = rest[os.write(self.descriptors[0], rest) :]
            except BlockingIOError:
                select.select([], self.descriptors[:1], [])
            except (BrokenPipeError, ConnectionResetError):
                return False  # closing our end gives the command the same broken pipe
            except OSError as error:
                self.error = error
                break
        return bool(data)

    def _hand_over(self) -> None:
        """What the command left in the background must neither hold us nor lose its output."""
        os.set_blocking(self.source, True)
        actions: list[tuple[int, ...]] = [
            (os.POSIX_SPAWN_DUP2, self.source, 0),
            (os.POSIX_SPAWN_DUP2, self.descriptors[0], 1),
            (os.POSIX_SPAWN_CLOSE, 2),
        ]
        cat = "/bin/cat" if os.path.exists("/bin/cat") else "cat"
        try:
            os.posix_spawnp(cat, ["cat"], {}, file_actions=actions, setsigmask=())
        except OSError:
            pass


def relays(tail: bytearray) -> list[Relay]:
    """Relays for standard output and error. A terminal is left to the command itself."""
    wanted = [fd for fd in (1, 2) if os.get_inheritable(fd) and not os.isatty(fd)]
    if len(wanted) == 2 and os.path.sameopenfile(1, 2):
        return [Relay(wanted, tail)]  # one pipe keeps the two in order
    return [Relay([descriptor], tail) for descriptor in wanted]
