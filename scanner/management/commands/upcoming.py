"""`truant upcoming`: what will run, or what ran."""

from datetime import datetime
from typing import Any

from django.core.management import CommandError, CommandParser
from django.utils import timezone

from issues.freshness import scan_overdue
from scanner.upcoming.slots import Slot
from scanner.upcoming.timeline import MOST_SLOTS, Timeline
from scanner.upcoming.window import read_window
from truant import console
from truant.accounts.access import EVERYTHING
from truant.judge.durations import duration_in_words
from truant.judge.times import iso

_FILTERS = ("service", "environment", "task", "host", "team")
_TIMES = {
    "from": "such as 02:00 or 2027-03-01T02:00, in TIME_ZONE if it has no offset (default: now)",
    "to": "the end, which is not included (default: a day later)",
    "at": "instead: what is under way in this minute",
}


class Command(console.Command):
    help = "Lists what will run or has run, with usual durations and overlaps on a host."

    def add_arguments(self, parser: CommandParser) -> None:
        for name, meaning in _TIMES.items():
            parser.add_argument(f"--{name}", metavar="TIME", default="", help=meaning)
        for name in _FILTERS:
            parser.add_argument(f"--{name}", metavar="NAME", default="")
        parser.add_argument("--limit", metavar="N", type=int, default=MOST_SLOTS)
        parser.add_argument("--json", action="store_true", help="print a list of runs")

    def handle(self, *args: Any, limit: int, **options: Any) -> None:
        now, zone = timezone.now(), timezone.get_default_timezone()
        if not 0 < limit <= MOST_SLOTS:
            raise CommandError(f"--limit takes a number from 1 to {MOST_SLOTS:,}.")
        try:
            window = read_window(
                options["from"], options["to"], options["at"], zone, now.timestamp()
            )
        except ValueError as error:
            raise CommandError(console.printable(f"{error}.")) from None
        filters = {name: options[name].encode(errors="replace").decode() for name in _FILTERS}
        timeline = Timeline(EVERYTHING, filters, window, now.timestamp())
        listing = timeline.listing(0, limit)
        if options["json"]:
            self.print_json([slot.as_json() for slot in listing.slots])
        else:
            self._print(timeline, listing.slots)
        if listing.count > limit:
            last = iso(listing.slots[-1].start)
            self.stderr.write(f"These are only the first {limit:,}, which reach {last}.")

    def _print(self, timeline: Timeline, slots: list[Slot]) -> None:
        zone = timezone.get_default_timezone_name()
        if slots:
            headings = [
                f"Start ({zone})",
                "Service",
                "Task",
                "State",
                "Usually",
                "Host",
                "Overlaps",
            ]
            self.print_table(headings, map(_cells, slots))
        else:
            start, end = map(_local, timeline.window)
            self.stdout.write(f"Nothing is known to run from {start} to {end} ({zone}).")
        if count := timeline.unscheduled():
            self.stderr.write(
                f"Tasks with no known schedule, whose next runs are left out: {count}"
            )
        if overdue := scan_overdue(timezone.now()):
            self.stderr.write(console.printable(overdue.text))


def _local(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment, timezone.get_default_timezone()):%a %F %T %Z}"


def _cells(slot: Slot) -> list[str]:
    key, usual = slot.task.key, slot.task.usual_duration
    return [
        _local(slot.start),
        f"{key.service}/{key.environment}",
        key.name,
        slot.state + " (estimated)" * slot.estimated,
        "unknown" if usual is None else duration_in_words(usual),
        slot.host or "unknown",
        ", ".join(task.key.name for task in slot.overlaps or ()),
    ]
