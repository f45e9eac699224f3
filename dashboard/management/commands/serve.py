import os
import secrets
import signal
import socket
import sys
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.core.management import CommandError
from django.db import IntegrityError, connection
from django.utils import timezone

from scanner.default_connection import follow_setting
from scanner.supervisor import Supervisor
from truant import console
from truant.accounts.users import save_user
from truant.db.creation import create_files
from truant.db.migrating import has_pending_migrations, migrate_in_subprocess


class Command(console.Command):
    help = "Migrates, then serves the pages, the API and the report endpoints."
    uses_database = False  # It creates the ledger if there is none.

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--bind", default="127.0.0.1:8000", metavar="HOST:PORT")

    def handle(self, *args: Any, **options: Any) -> None:
        # `truant help` loads every command, and need not load the web server.
        from dashboard.server.http import web

        # Unwinding ends the children. uvicorn raises the signal again once it has stopped.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        listener = _listen(options["bind"])
        create_files()
        if has_pending_migrations():
            migrate_in_subprocess()
        follow_setting(remove_if_unset=True)
        self.stdout.write(f"Truant is at http://{options['bind']}/")
        if password := _create_first_user():
            self.stdout.write(f"Sign in as admin with the password {password}")
            self.stdout.write("It is shown only now. To change it: truant changepassword admin")
        self.stdout.flush()
        connection.close()

        # A child that outlived a killed server would otherwise keep its port.
        os.register_at_fork(after_in_child=listener.close)
        supervisor = None if settings.REDIS_URL else Supervisor(starts_jobs=True)
        try:
            web.serve(listener)
        finally:
            if supervisor:
                supervisor.stop()


def _listen(bind: str) -> socket.socket:
    host, _, port = bind.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65_535:
        raise CommandError(f'--bind takes HOST:PORT, such as 127.0.0.1:8000, not "{bind}".')
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host.strip("[]"), int(port)), family=family, backlog=2048)
    except OSError as error:
        raise CommandError(f"Cannot listen on {bind}: {error.strerror}.") from error


def _create_first_user() -> str | None:
    if User.objects.exists():
        return None
    password = secrets.token_hex(10)
    try:
        user = User(username="admin", is_superuser=True)
        user.set_password(password)
        save_user(user, [], timezone.now(), console.actor(detail="truant serve"))
    except IntegrityError:
        return None  # Another server, started at the same moment, has printed its own.
    return password
