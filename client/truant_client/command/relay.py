"""Passes a command's output on as it comes, and keeps the tail."""

from __future__ import annotations

import os
import select

from truant_client.command.tail import Tail

# Larger than a pipe can be made without privilege, so that one read empties it.
CHUNK = 1 << 20


class Relay:
    """A pipe that the command writes to, copied to our stdout or stderr (`descriptors`)."""

    def __init__(self, descriptors: list[int], tail: Tail) -> None:
        self.descriptors = descriptors
        self.read_end, self.write_end = os.pipe()
        self.error: OSError | None = None
        self._tail = tail

    def run(self, command_ended: int) -> None:
        """Copy until the pipe closes, or until the `command_ended` descriptor is readable."""
        poll = select.poll()
        for descriptor in (self.read_end, command_ended):
            poll.register(descriptor, select.POLLIN)
        try:
            while command_ended not in dict(poll.poll()):
                if not self._copy():
                    return
            os.set_blocking(self.read_end, False)
            try:
                if not (self._copy() and self._copy()):
                    return
            except BlockingIOError:
                pass
            self._hand_over_to_cat()
        finally:
            os.close(self.read_end)

    def _copy(self) -> bool:
        data = os.read(self.read_end, CHUNK)
        self._tail.add(self.descriptors[0], data)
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

    def _hand_over_to_cat(self) -> None:
        """Leave `cat` copying for background children of the command, so that we can exit."""
        os.set_blocking(self.read_end, True)
        actions: list[tuple[int, ...]] = [
            (os.POSIX_SPAWN_DUP2, self.read_end, 0),
            (os.POSIX_SPAWN_DUP2, self.descriptors[0], 1),
            (os.POSIX_SPAWN_CLOSE, 2),
        ]
        cat = "/bin/cat" if os.path.exists("/bin/cat") else "cat"
        try:
            os.posix_spawnp(cat, ["cat"], {}, file_actions=actions, setsigmask=())
        except OSError:
            pass


def relays(tail: Tail) -> list[Relay]:
    """Relays for standard output and error. A terminal is left to the command itself."""
    wanted = [fd for fd in (1, 2) if os.get_inheritable(fd) and not os.isatty(fd)]
    if len(wanted) == 2 and os.path.sameopenfile(1, 2):
        return [Relay(wanted, tail)]  # one pipe keeps the two in order
    return [Relay([descriptor], tail) for descriptor in wanted]
