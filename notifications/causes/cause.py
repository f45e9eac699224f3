"""The cause of one problem, and its words and JSON."""

from dataclasses import dataclass, replace
from typing import Any

from django.conf import settings

from notifications.causes.excerpts import LONGEST
from notifications.channels.message import Item, last_lines, one_line
from truant.judge.durations import duration_in_words
from truant.judge.times import as_datetime, iso


@dataclass(slots=True)
class Cause:
    """Whatever is not known is blank or None."""

    is_earlier_run: bool = False
    """No run has the problem, as with a miss. This is the last run before it."""
    attempt_id: int | None = None
    run_id: str = ""
    host: str = ""
    partition: str = ""
    exit_code: int | None = None
    error: str = ""
    output: str = ""
    is_running: bool = False
    seconds: float | None = None
    usual_seconds: float | None = None
    last_success: float | None = None

    @property
    def run_path(self) -> str:
        return f"/runs/{self.attempt_id}/" if self.attempt_id else ""

    @property
    def run_url(self) -> str:
        return self.run_path and settings.SITE_URL + self.run_path

    @property
    def duration(self) -> str:
        """Such as "3 seconds, usually 4 minutes", or "4 minutes, as usual"."""
        if self.seconds is None:
            return ""
        took = _span(self.seconds) + " so far" * self.is_running
        if self.usual_seconds is None:
            return took
        usual = _span(self.usual_seconds)
        return f"{took}, as usual" if took == usual else f"{took}, usually {usual}"

    @property
    def lines(self) -> str:
        """The output and then the error, which so is the last to go when there is little room."""
        # This is all that `truant-run` gives as the error of most failures.
        repeats_code = self.error == f"Exited with code {self.exit_code}"
        error = [] if repeats_code else self.error.splitlines()
        output = self.output.splitlines()
        if error and not all(line in self.output for line in error):
            output = [line for line in output if line not in error] + error
        return last_lines("\n".join(output), LONGEST)

    def without_output(self) -> "Cause":
        return replace(self, error="", output="")

    def added_to(self, item: Item) -> Item:
        at = self.last_success
        return replace(
            item,
            host=one_line(self.host),
            exit_code="" if self.exit_code is None else str(self.exit_code),
            duration=self.duration,
            last_success=f"{as_datetime(at):%d %b %Y, %H:%M} UTC" if at else "",
            output=self.lines,
            run_url=self.run_url,
            is_earlier_run=self.is_earlier_run,
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "run_id": self.run_id or None,
            "run_url": self.run_url or None,
            "is_earlier_run": self.is_earlier_run,
            "host": self.host or None,
            "partition": self.partition or None,
            "exit_code": self.exit_code,
            "error": self.error or None,
            "output": self.output or None,
            "duration_seconds": self.seconds and round(self.seconds, 3),
            "usual_duration_seconds": self.usual_seconds and round(self.usual_seconds, 3),
            "last_success": iso(self.last_success),
        }


def _span(seconds: float) -> str:
    return duration_in_words(seconds) if seconds >= 1 else "under a second"
