"""The start or the ending of a service's run, from the variables that systemd sets for it."""

from __future__ import annotations

import os

from truant_client.events import event

MOMENTS = ("start", "end")
FAILURES = {
    "timeout": "systemd stopped it for taking too long",
    "oom-kill": "Killed for want of memory",
    "watchdog": "It missed its watchdog's deadline",
    "start-limit-hit": "It was started too often",
}


def service_event(identity: dict[str, object], moment: str) -> dict[str, object]:
    """Raises ValueError outside ExecStartPre= and ExecStopPost=, where there is no run."""
    invocation, result = os.environ.get("INVOCATION_ID"), os.environ.get("SERVICE_RESULT")
    if not invocation or (moment == "end" and not result):
        raise ValueError("--systemd start is for ExecStartPre=, and end is for ExecStopPost=")
    run = {**identity, "run_id": invocation, "attempt": 1}
    if moment == "start":
        return event(run, "started")
    if result == "exec-condition":
        return event(run, "skipped", intended=True, message="Its ExecCondition= was not met")
    # A number for a process that exited, and a signal's name for one that was killed.
    status = os.environ.get("EXIT_STATUS", "")
    code = int(status) if status.isdecimal() else None
    if result == "success":
        return event(run, "succeeded", exit_code=code)
    if result in ("signal", "core-dump") and status:
        error = f"Killed by signal {status}"
    elif result == "exit-code" and code:
        error = f"Exited with code {code}"
    else:
        error = FAILURES.get(result or "", f"systemd gave the result {result}")
    hint = f"Its output: journalctl _SYSTEMD_INVOCATION_ID={invocation}"
    return event(run, "failed", final=True, exit_code=code or None, error=error, message=hint)
