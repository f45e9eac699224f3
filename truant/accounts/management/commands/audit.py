"""`truant audit`: who changed which setting."""

from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from django.core.management import CommandError, CommandParser
from django.utils import timezone

from truant import console
from truant.accounts.audit import FILTERS, AuditEntryShape, search_entries
from truant.actors import Via
from truant.catalog.audit.entries import AuditEntry
from truant.judge.durations import parse_duration
from truant.judge.times import iso, parse_time

_MOST = 10_000_000


class Command(console.Command):
    help = "Shows who changed which setting, the newest first."

    def add_arguments(self, parser: CommandParser) -> None:
        def text(name: str, help: str, metavar: str = "NAME") -> None:
            parser.add_argument(name, type=console.printable, metavar=metavar, help=help)

        text("--search", "words that must all occur in an entry", "TEXT")
        text("--by", "who made the change")
        parser.add_argument("--via", choices=Via.values, help="through which interface")
        text("--kind", "such as task, channel or maintenance_window", "KIND")
        text("--name", "of the task, channel or other row")
        text("--service", "a service and its tasks")
        text("--team", "what belonged to this team")
        for name in ("--since", "--until"):
            text(name, "such as 2027-03-01T08:00, or 7d for that long ago", "TIME")
        parser.add_argument("--limit", type=int, default=100, metavar="N", help="default: 100")
        parser.add_argument("--json", action="store_true")

    def handle(self, *args: Any, limit: int, **options: Any) -> None:
        console.require_range("--limit", limit, 1, _MOST)
        options |= {name: _moment(name, options[name]) for name in ("since", "until")}
        lookups = {path: options[name] for name, path in FILTERS.items() if options[name]}
        found = search_entries(AuditEntry.objects.filter(**lookups), options["search"] or "")
        entries = list(found[: limit + 1])
        if options["json"]:
            self.print_json([AuditEntryShape.dump(entry) for entry in entries[:limit]])
        else:
            lines = [line for entry in entries[:limit] for line in _lines(entry)]
            self.stdout.write("\n".join(map(console.printable, lines)) or "There are no entries.")
        if entries[limit:]:
            self.stderr.write("There are older entries too. Raise --limit.", style_func=str)


def _moment(option: str, text: str | None) -> datetime | None:
    if not text:
        return None
    with suppress(ValueError):
        return timezone.now() - timedelta(seconds=parse_duration(text))
    try:
        return parse_time(text, timezone.get_default_timezone())
    except ValueError as error:
        raise CommandError(f"--{option}: {error}") from None


def _lines(entry: AuditEntry) -> list[str]:
    who = f"{entry.by} ({entry.interface_in_words})".strip()
    heading = f"{iso(entry.at)}  {who}  {entry} {entry.place_in_words}".strip()
    return [heading, *(f"    {line}" for line in entry.changes_in_words())]
