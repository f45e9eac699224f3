"""`truant export`: what is configured, as a config file."""

import io
import sys
from typing import Any

from django.core.management import CommandError
from django.utils import timezone

from provisioning.config.caller import INSTANCE_ADMIN, Caller
from provisioning.config.entries import ConfigError
from provisioning.config.file_format.exporting import export_config
from provisioning.config.remote import RemoteFailure, Server
from provisioning.management.remote_option import LocalOrRemoteCommand, token
from truant import console
from truant.actors import TRUANT


class Command(LocalOrRemoteCommand):
    help = "Prints a config file that applies with no change, with secrets as variables."

    def handle(self, *args: Any, url: str | None, **options: Any) -> None:
        try:
            if url:
                text = Server(url, token()).export()
            else:
                text = export_config(Caller(INSTANCE_ADMIN, TRUANT, timezone.now()))
        except (ConfigError, RemoteFailure) as error:
            raise CommandError(console.printable(" ".join(error.args))) from None
        if isinstance(sys.stdout, io.TextIOWrapper):
            # A config file is UTF-8, whatever the locale.
            sys.stdout.reconfigure(encoding="utf-8")
        self.stdout.write(text)
