"""Django's `createsuperuser`, with an entry in the audit log."""

from typing import Any

from django.contrib.auth.management.commands import createsuperuser
from django.contrib.auth.models import User
from django.db.models import Max
from django.utils import timezone

from truant import console
from truant.accounts.users import record_new_user
from truant.addresses import bare_address


class Command(createsuperuser.Command):
    help = "Creates an admin of the instance, and asks for their password."

    def handle(self, *args: Any, **options: Any) -> None:
        # No transaction spans the command: it waits for typing, and would hold up every report.
        last = User.objects.aggregate(last=Max("pk", default=0))["last"]
        options["email"] = options["email"] and bare_address(options["email"])
        super().handle(*args, **options)
        if user := User.objects.filter(pk__gt=last, is_superuser=True).order_by("pk").last():
            record_new_user(user, timezone.now(), console.actor())
