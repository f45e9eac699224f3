"""Django's `migrate`, as one transaction that one process runs at a time.

Django commits a migration's tables before it records the migration. A kill between the two would
leave a database that no later `migrate` can mend.
"""

from typing import Any

from django.core.management.commands import migrate
from django.db import connection, transaction

from truant.db.creation import create_files
from truant.db.locks import file_lock

_ADVISORY_LOCK = 0x7472_7561_6E74


class Command(migrate.Command):
    help = "Creates the ledger, or brings it up to date after an upgrade."

    def execute(self, *args: Any, **options: Any) -> Any:
        # Django's system checks connect to the database before `handle` is called.
        create_files()
        return super().execute(*args, **options)

    def handle(self, *args: Any, **options: Any) -> None:
        if connection.vendor == "sqlite":
            # SQLite cannot turn foreign keys off inside a transaction. Django checks them itself.
            with (
                file_lock(f"{connection.settings_dict['NAME']}-migrate"),
                connection.constraint_checks_disabled(),
                transaction.atomic(),
            ):
                super().handle(*args, **options)
            return
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_ADVISORY_LOCK])
            # A table with deferred checks pending cannot be altered by the next migration.
            cursor.execute("SET CONSTRAINTS ALL IMMEDIATE")
            super().handle(*args, **options)
