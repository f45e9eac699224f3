"""`truant runs`: the run history."""

import json
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from django.core.management import CommandParser
from django.utils import timezone

from truant import console
from truant.accounts.access import EVERYTHING
from truant.judge.durations import format_duration
from truant.judge.times import iso
from truant.runs.models import State
from truant.runs.queries.attempts import AttemptList
from truant.runs.queries.due_times import with_due_times
from truant.runs.queries.history import RunFilter, list_runs
from truant.runs.queries.run import Reconciliation, Run
from truant.runs.queries.shapes import AttemptShape, RunShape
from truant.terminal import as_seen

MAX_LIMIT = 1_000_000


class Command(console.Command):
    help = "Lists runs, newest first."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--task", metavar="NAME", default="")
        parser.add_argument("--service", metavar="NAME", default="")
        parser.add_argument("--environment", metavar="NAME", default="")
        parser.add_argument("--state", choices=State.values, default="")
        parser.add_argument(
            "--recovered", action="store_true", help="only runs that failed and then succeeded"
        )
        parser.add_argument("--limit", metavar="N", type=int, default=100, help="default: 100")
        parser.add_argument("--json", action="store_true", help="print a list, with all attempts")

    def handle(self, *args: Any, **options: Any) -> None:
        console.require_range("--limit", options["limit"], 1, MAX_LIMIT)
        names = {
            name: options[name].encode(errors="replace").decode()
            for name in ("task", "service", "environment")
        }
        wanted = RunFilter(
            outcome=options["state"], recovered=options["recovered"], **names, access=EVERYTHING
        )
        now = timezone.now()
        runs = [*with_due_times(list_runs(wanted, now, options["limit"]))]
        if options["json"]:
            for piece in _json_pieces(runs, now):
                self.stdout.write(piece, ending="")
        elif runs:
            headings = ["Began", "Service", "Task", "Run", "State", "Attempts", "Took", "Note"]
            self.print_table(headings, map(_cells, runs))
        else:
            self.stdout.write("No runs.")


def _json_pieces(runs: list[Run], now: datetime) -> Iterator[str]:
    """A JSON list of the runs with every attempt, in pieces, because they may not fit in memory."""
    yield "["
    for position, run in enumerate(runs):
        fields = RunShape.dump(run, attempts=None)
        del fields["attempts"]
        yield f'{", " if position else ""}{json.dumps(fields).removesuffix("}")}, "attempts": ['
        for index, attempt in enumerate(AttemptList(run, now)):
            yield (", " if index else "") + json.dumps(AttemptShape.dump(attempt))
        yield "]}"
    yield "]\n"


def _cells(run: Run) -> list[object]:
    took = "" if run.duration is None else format_duration(round(run.duration, 1) or run.duration)
    unreported = run.reconciliation is Reconciliation.NOT_REPORTED
    note = run.reconciliation if unreported else as_seen(run.last.error or run.last.message)
    where = [f"{run.service}/{run.environment}", run.task, run.run_id]
    return [iso(run.began), *where, run.state, run.attempt_count, took, note[:60]]
