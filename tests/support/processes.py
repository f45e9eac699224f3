"""Starting real programs on free loopback ports, and waiting for them."""

import contextlib
import itertools
import os
import random
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest


def require(program, path=None):
    """The program's path. Skips the test if it is missing."""
    search = os.pathsep.join(filter(None, [path, os.environ.get("PATH"), "/usr/sbin"]))
    return shutil.which(program, path=search) or pytest.skip(f"{program} is not installed")


def _own_ports():
    """Below those that the system hands out, and shared with no other test process."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    ports = list(
        range(20_000 + worker, 32_000, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1)))
    )
    random.Random().shuffle(ports)
    return itertools.cycle(ports)


_PORTS = _own_ports()


def free_port():
    """A port that nothing listens on, and that stays so until the caller uses it."""
    while True:
        with contextlib.suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", next(_PORTS)))
            return probe.getsockname()[1]


def wait_until(condition, timeout=60, step=0.05):
    """The condition's first true value. A refused connection counts as not yet."""
    deadline = time.monotonic() + timeout
    while True:
        with contextlib.suppress(OSError):
            if value := condition():
                return value
        if time.monotonic() > deadline:
            raise TimeoutError(f"still false after {timeout} s: {condition}")
        time.sleep(step)


def accepts(port):
    with socket.create_connection(("127.0.0.1", port), timeout=1):
        return True


class Process:
    """A program in a process group of its own, with its output in a log file."""

    def __init__(self, command, log, **options):
        self.log = Path(log)
        with self.log.open("ab") as output:
            self.popen = subprocess.Popen(
                [str(word) for word in command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                **options,
            )

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    def wait_until(self, condition):
        def checked():
            assert self.popen.poll() is None, f"{self.popen.args} ended:\n{self.output}"
            return condition()

        return wait_until(checked)

    def signal_group(self, number):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.popen.pid, number)

    def stop(self, number=signal.SIGTERM):
        """Ask it to end, and kill whatever is left."""
        self.popen.send_signal(number)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.popen.wait(15)
        self.kill()

    def kill(self):
        self.signal_group(signal.SIGKILL)
        self.popen.wait()
