"""`truant reliability`: how each task has kept its due times."""

from argparse import ArgumentTypeError
from datetime import date
from typing import Any

from django.core.management import CommandError, CommandParser
from django.utils import timezone

from truant import console
from truant.catalog.models import Task
from truant.catalog.registry import task_lookups
from truant.judge.record.outcomes import Budget, percentage
from truant.runs.totals.reliability import TaskRecord, budgets, task_records

_FILTERS = ("service", "environment", "task")
_HEADINGS = ("Service", "Task", "Due", "On time", "Late", "Failed", "Missed", "Skipped", "Unknown")


class Command(console.Command):
    help = "Counts each task's due times: on time, late, failed, missed, skipped or unknown."

    def add_arguments(self, parser: CommandParser) -> None:
        for name in _FILTERS:
            parser.add_argument(f"--{name}", metavar="NAME", default="")
        first, last = "the first day, in UTC (default: all)", "the last day, which is included"
        parser.add_argument("--from", dest="first", metavar="DATE", type=_day, help=first)
        parser.add_argument("--to", dest="last", metavar="DATE", type=_day, help=last)
        parser.add_argument("--json", action="store_true", help="print a list of tasks")

    def handle(self, *args: Any, first: date | None, last: date | None, **options: Any) -> None:
        if first and last and last < first:
            raise CommandError("--to is before --from.")
        filters = {name: options[name].encode(errors="replace").decode() for name in _FILTERS}
        now = timezone.now().timestamp()
        records = task_records(Task.objects.filter(**task_lookups(filters)), first, last, now)
        if options["json"]:
            self.print_json([record.as_json() for record in records])
        elif records:
            by_task = budgets(records)
            headings = [*_HEADINGS, "Share on time", "Budget left" if by_task else ""]
            self.print_table(headings, (_cells(r, by_task.get(r.task_id)) for r in records))
        else:
            self.stdout.write("No tasks.")


def _day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise ArgumentTypeError("write a date like 2027-03-01") from None


def _cells(record: TaskRecord, budget: Budget | None) -> list[object]:
    counts = record.counts
    left = f"{percentage(budget.share_left)} (objective {budget.objective})" if budget else ""
    where = [f"{record.service}/{record.environment}", record.task]
    return [*where, counts.due, *counts, percentage(counts.share_on_time), left]
