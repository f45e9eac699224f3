"""The timer inside `truant serve`. Each due job runs in a short-lived child process.

A busy thread would hold the interpreter's lock against the server; a child costs it nothing,
and gives its memory back.
"""

import logging
import subprocess
import sys
import threading
import time
from dataclasses import dataclass

from django.db import Error, connection
from django.utils import timezone

from scanner.jobs import Job, due_jobs
from store.models import Lease

_POLL = 0.5
logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class _Child:
    job: Job
    process: subprocess.Popen[bytes]
    began: float
    turn_before: float | None
    """When the job's previous turn started. Until that changes, this child is still starting."""


class Timer(threading.Thread):
    def __init__(self) -> None:
        super().__init__(daemon=True, name="timer")
        self._stopping = threading.Event()
        self._children: list[_Child] = []
        self._failing = False

    def run(self) -> None:
        while not self._stopping.is_set():
            self._reap()
            try:
                self._start_due_jobs()
                self._failing = False
            except (Error, OSError) as error:
                if not self._failing:
                    logger.error("The periodic jobs cannot start: %s", error)
                self._failing = True
                connection.close()
            self._stopping.wait(_POLL)

    def stop(self) -> None:
        self._stopping.set()
        self.join()
        for child in self._children:
            child.process.terminate()
        for child in self._children:
            child.process.wait()

    def _start_due_jobs(self) -> None:
        for job in due_jobs(timezone.now()):
            turn = Lease.objects.filter(name=job.name).values_list("started", flat=True).first()
            if any(child.job is job and child.turn_before == turn for child in self._children):
                continue
            command = [sys.executable, "-P", "-m", "dashboard.cli", "tick", job.name, "-v", "0"]
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL)
            self._children.append(_Child(job, process, time.monotonic(), turn))

    def _reap(self) -> None:
        for child in self._children:
            if time.monotonic() - child.began > child.job.limit:
                logger.error("The %s job hung, and was ended", child.job.name)
                child.process.kill()
        self._children = [child for child in self._children if child.process.poll() is None]
