"""`truant demo`: a throwaway instance."""

from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from provisioning.demo.instance import run_demo
from provisioning.demo.sandbox import DemoError


# Not console's Command, which needs a database: this process has none, only its children do.
class Command(BaseCommand):
    help = "Serves a throwaway instance beside real misbehaving jobs."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--bind", default="127.0.0.1:8000", metavar="HOST:PORT", help="default: %(default)s"
        )

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            run_demo(options["bind"], self._say)
        except DemoError as error:
            raise CommandError(error) from None

    def _say(self, text: str) -> None:
        self.stdout.write(text)
        self.stdout.flush()
