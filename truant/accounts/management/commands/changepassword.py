"""Django's `changepassword`, with an entry in the audit log."""

import getpass
from typing import Any

from django.contrib.auth.management.commands import changepassword
from django.contrib.auth.models import User
from django.utils import timezone

from truant import console
from truant.catalog.audit.recording import Edit, record


class Command(changepassword.Command):
    help = "Asks for a user's new password, and sets it."

    def handle(self, *args: Any, **options: Any) -> str | None:
        # No transaction spans the command: it waits for typing, and would hold up every report.
        users = User.objects.filter(username=options["username"] or getpass.getuser())
        before = users.values("password").first()
        result = super().handle(*args, **options)
        edits = [Edit(user, before, {"password": user.password}) for user in users]
        record(edits, timezone.now(), console.actor())
        return result
