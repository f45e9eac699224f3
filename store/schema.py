"""Creating and upgrading the tables, safely when several processes start at once."""

from django.core.management import call_command
from django.db import connection

from store.locks import file_lock

_ADVISORY_LOCK = 0x7472_7561_6E74


def migrate() -> None:
    if connection.vendor == "sqlite":
        with file_lock(f"{connection.settings_dict['NAME']}-migrate"):
            call_command("migrate", verbosity=0, interactive=False)
        return
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(%s)", [_ADVISORY_LOCK])
        try:
            call_command("migrate", verbosity=0, interactive=False)
        finally:
            cursor.execute("SELECT pg_advisory_unlock(%s)", [_ADVISORY_LOCK])
