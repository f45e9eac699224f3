from argparse import ArgumentParser
from dataclasses import asdict
from typing import Any

from django.core.management import CommandError

from issues.freshness import SCAN_JOB
from scanner.default_connection import follow_setting
from scanner.jobs import JOBS, run_job
from truant import console


class Command(console.Command):
    help = "Makes one pass now, then sends the notifications that are due."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--json", action="store_true")

    def handle(self, *args: Any, **options: Any) -> None:
        follow_setting()
        result = run_job(JOBS[SCAN_JOB], wait=True)
        if options["json"]:
            self.print_json(asdict(result))
        else:
            self.stdout.write(
                f"Tasks judged: {result.tasks}. Issues opened: {result.opened}, "
                f"reopened: {result.reopened}, resolved: {result.resolved}."
            )
        if result.errors:
            raise CommandError("\n".join(map(console.printable, result.errors)))
