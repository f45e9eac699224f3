"""`truant issues`: the ledger as a table or as JSON."""

from typing import Any

from django.core.management import CommandError, CommandParser
from django.utils import timezone

from issues.blindness import blind_spots
from issues.freshness import judged_until
from issues.models import WORST_AND_OLDEST_FIRST, Issue, Status
from issues.owners import owned_by
from issues.shapes import RELATED, issue_json
from truant import console
from truant.accounts.access import EVERYTHING
from truant.catalog.tags import tagged

_COLUMNS = ("id", "status", "severity", "kind", "service", "environment", "task")
_COLUMNS_IF_USED = ("folded_under", "acknowledged_by", "assignee")
_SPOTS_SHOWN = 5


class Command(console.Command):
    help = "Lists issues, the worst and oldest first."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--status", choices=[*Status.values, "all"], default="open", help="default: open"
        )
        parser.add_argument("--service", metavar="NAME", help="only this service's")
        parser.add_argument("--environment", metavar="NAME", help="only this environment's")
        parser.add_argument(
            "--tag", default="", type=console.printable, help="only of tasks with it"
        )
        parser.add_argument(
            "--owner",
            metavar="USER",
            help="only those assigned to this user or acknowledged by them; "
            'also "mine", for your login name, or "nobody"',
        )
        parser.add_argument("--json", action="store_true")

    def handle(self, *args: Any, **options: Any) -> None:
        now, status = timezone.now(), options["status"]
        wanted = {
            "status": None if status == "all" else status,
            "service__name": options["service"],
            "service__environment": options["environment"],
        }
        issues = Issue.objects.filter(**{name: value for name, value in wanted.items() if value})
        issues = issues.filter(tagged(options["tag"], "task__tags"))
        if options["owner"] is not None:
            try:
                issues = issues.filter(
                    owned_by(options["owner"], me=console.actor().name, access=EVERYTHING)
                )
            except ValueError as error:
                raise CommandError(console.printable(error)) from None
        issues = issues.select_related(*RELATED).order_by(*WORST_AND_OLDEST_FIRST)
        issues = issues.prefetch_related("folded_under__service")
        until = judged_until(now)
        rows = [issue_json(issue, now, EVERYTHING, until) for issue in issues]
        if options["json"]:
            self.print_json(rows)
            return
        if rows:
            in_use = [name for name in _COLUMNS_IF_USED if any(row[name] for row in rows)]
            columns = [*_COLUMNS, *in_use, "summary"]
            headings = [name.upper() for name in columns]
            self.print_table(headings, ([row[name] or "-" for name in columns] for row in rows))
        elif options["owner"]:
            self.stdout.write("No issue matches.")
        else:
            self.stdout.write("No issues." if status == "all" else f"No {status} issues.")
        # An empty list must not read as "all is well" while Truant cannot look.
        for spot in blind_spots(now, _SPOTS_SHOWN, access=EVERYTHING):
            self.stderr.write(f"Truant is blind: {console.printable(spot.text)}")
