"""`truant schedule`: how an expression is read, and when it is next due."""

from typing import Any

from django.core.management import CommandError, CommandParser
from django.utils import timezone

from truant import console
from truant.judge.schedules.schedule import DIALECTS, check_schedule, parse_schedule
from truant.judge.schedules.zones import parse_zone
from truant.judge.times import LATEST, as_datetime, iso, parse_time

MAX_COUNT = 10_000


class Command(console.Command):
    help = "Shows the next due times of a cron or systemd OnCalendar expression."
    uses_database = False

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("expression", metavar="EXPR", help="in quotes, such as '30 2 * * *'")
        parser.add_argument(
            "--timezone", metavar="ZONE", default="UTC", help="an IANA name (default: UTC)"
        )
        parser.add_argument(
            "--dialect",
            metavar="NAME",
            default="cron",
            help=f"{', '.join(DIALECTS)} (default: cron)",
        )
        parser.add_argument(
            "--from",
            dest="start",
            metavar="TIME",
            help="list due times after this one; with no offset, it is in the schedule's zone",
        )
        parser.add_argument("--count", metavar="N", type=int, default=5, help="default: 5")
        parser.add_argument("--json", action="store_true", help="print a list of UTC times")

    def handle(self, *args: Any, **options: Any) -> None:
        console.require_range("--count", options["count"], 1, MAX_COUNT)
        given = (options["expression"], options["timezone"], options["dialect"])
        try:
            zone = parse_zone(parse_schedule(*given).timezone)
            start = parse_time(options["start"], zone) if options["start"] else timezone.now()
            schedule = check_schedule(*given, now=start.timestamp())
        except ValueError as error:
            raise CommandError(str(error)) from error

        times = schedule.between(start.timestamp(), LATEST, options["count"])
        if options["json"]:
            self.print_json([iso(due) for due in times])
            return
        self.stdout.write(schedule.words())
        self.print_table(
            ["Local time", "UTC"],
            (
                [f"{as_datetime(due).astimezone(zone):%a %Y-%m-%d %H:%M:%S %Z}", iso(due)]
                for due in times
            ),
        )
