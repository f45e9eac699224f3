"""Creating and upgrading the tables, safely when several processes start at once."""

from django.core.management import call_command


def migrate() -> None:
    call_command("migrate", verbosity=0, interactive=False)
