"""Reports a Celery app's tasks: a task id is a run, and each retry an attempt."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

from celery import signals, states

from truant_client.api import Run, describe
from truant_client.events import event
from truant_client.schedulers.beat import HEADER, BeatWatch
from truant_client.schedulers.names import name_filter
from truant_client.sending.outbox import outbox, wait_for_all
from truant_client.settings import Settings


def monitor(
    app: Any,
    *,
    include: Iterable[str] = ("*",),
    exclude: Iterable[str] = (),
    environment: str | None = None,
    heartbeat: str = "celery-beat",
) -> None:
    """Call once where the app is made, so that workers and beat both load it.

    `include` and `exclude` are patterns of task names. `heartbeat` names beat's own task.
    """
    hooks = _Hooks(app, name_filter(include, exclude, "celery.*"), environment, heartbeat)
    # Celery logs what a receiver raises and carries on, so none of these can fail a task.
    for signal, receiver in (
        (signals.task_received, hooks.received),
        (signals.task_prerun, hooks.starting),
        (signals.task_postrun, hooks.ended),
        (signals.task_failure, hooks.lost),
        (signals.task_revoked, hooks.revoked),
        (signals.beat_init, hooks.beat_starting),
        (signals.worker_process_shutdown, hooks.child_exiting),
    ):
        signal.connect(receiver, weak=False, dispatch_uid=f"truant-{id(app)}")


@dataclass(eq=False)
class _Hooks:
    app: Any
    wanted: Callable[[str], bool]
    environment: str | None
    heartbeat: str

    def __post_init__(self) -> None:
        # A stack for each id, since an eager retry runs inside the attempt before it.
        self._running: dict[str, list[Run]] = {}
        self._received: WeakValueDictionary[str, Any] = WeakValueDictionary()
        self._main_pid: int | None = None

    def received(self, request: Any, **_: object) -> None:
        self._received[request.id] = request
        self._main_pid = os.getpid()

    def starting(self, task: Any, task_id: str, **_: object) -> None:
        if self._watches(task):
            run = Run(**self._arguments(task, task_id, vars(task.request)))
            run.start()
            self._running.setdefault(task_id, []).append(run)

    def ended(self, task_id: str, state: str | None, retval: Any, **_: object) -> None:
        if task_id not in self._running:
            return
        run = self._running[task_id].pop()
        if not self._running[task_id]:
            del self._running[task_id]
        if state is None and os.getpid() != self._main_pid:
            return  # this child is being terminated; the main process reports why
        if state == states.SUCCESS:
            run.finish()
        elif state == states.IGNORED:
            run.skip("The task was ignored or replaced")
            run.finish()
        elif state == states.RETRY:
            run.finish(_exception(getattr(retval, "exc", None) or retval), final=False)
        else:
            run.finish(_exception(retval), final=not getattr(retval, "requeue", False))

    def lost(self, sender: Any, task_id: str, exception: BaseException, **_: object) -> None:
        """Report, from the worker's main process, a child that was killed or timed out."""
        request = self._received.get(task_id)
        if request and task_id not in self._running:
            fields = describe(exception)
            self._send(sender, task_id, request.request_dict, "failed", final=True, **fields)

    def revoked(
        self, sender: Any, request: Any, terminated: bool, expired: bool, **_: object
    ) -> None:
        why = "Terminated" if terminated else "Expired in the queue" if expired else "Revoked"
        # With retries, what failed before will now never be tried again.
        if terminated or request.retries:
            self._send(sender, request.id, vars(request), "failed", final=True, error=why)
        else:
            fields: dict[str, object] = {"message": why, "intended": not expired}
            self._send(sender, request.id, vars(request), "skipped", **fields)

    def beat_starting(self, sender: Any, **_: object) -> None:
        if sender.app.main == self.app.main:
            BeatWatch(sender.scheduler, self.wanted, self.heartbeat, self.environment)

    def child_exiting(self, **_: object) -> None:
        wait_for_all()  # a pool's children skip the handlers that run at exit

    def _watches(self, task: Any) -> bool:
        return task.app.main == self.app.main and self.wanted(task.name)

    def _arguments(self, task: Any, task_id: str, request: dict[str, Any]) -> dict[str, Any]:
        label = request.get(HEADER) or (request.get("headers") or {}).get(HEADER)
        return {
            "task": task.name,
            "run_id": task_id,
            "attempt": (request.get("retries") or 0) + 1,
            "environment": self.environment,
            **(label or {"scheduled": False}),
        }

    def _send(
        self, task: Any, task_id: str, request: dict[str, Any], state: str, **fields: object
    ) -> None:
        if self._watches(task):
            outbox(Settings()).send(event(self._arguments(task, task_id, request), state, **fields))


def _exception(result: Any) -> BaseException:
    if type(result).__name__ == "ExceptionWithTraceback":  # billiard's wrapper for pickling
        result = result.exc
    return result if isinstance(result, BaseException) else RuntimeError("The task was cut short")
