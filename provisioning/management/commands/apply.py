"""`truant apply`: the config file."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser
from django.utils import timezone

from provisioning.config.applying import Applied, Options, apply_file
from provisioning.config.caller import INSTANCE_ADMIN, Caller
from provisioning.config.entries import ConfigError
from provisioning.config.file_format.reading import load_document
from provisioning.config.files import fill_variables
from provisioning.config.remote import RemoteFailure, Server
from provisioning.management.remote_option import LocalOrRemoteCommand, token
from truant import console
from truant.actors import Via
from truant.wording import counted


class Command(LocalOrRemoteCommand):
    help = "Applies a config file, all or nothing, and prints the changes."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", metavar="FILE", type=Path, help="a TOML file")
        super().add_arguments(parser)
        parser.add_argument("--dry-run", action="store_true", help="print, but change nothing")
        parser.add_argument(
            "--check", action="store_true", help="a dry run that exits 1 if anything would change"
        )
        parser.add_argument(
            "--prune", action="store_true", help="remove what this file created and now lacks"
        )
        parser.add_argument(
            "--take-over", action="store_true", help="move what it names here from other files"
        )
        console.add_by_option(parser)
        parser.add_argument("--json", action="store_true")

    def handle(self, *args: Any, file: Path, url: str | None, **options: Any) -> None:
        dry_run = options["dry_run"] or options["check"]
        wanted = Options(options["prune"], dry_run, options["take_over"])
        try:
            applied = _apply(file, url, options["by"], wanted)
        except (ConfigError, RemoteFailure) as error:
            outcome = "was not applied, and nothing changed."
            if isinstance(error, RemoteFailure) and error.may_have_applied and not dry_run:
                outcome = "was applied whole or not at all. Run this with --check to see which."
            lines = [f"{file} {outcome}", *error.args]
            raise CommandError("\n  ".join(map(console.printable, lines))) from None
        if options["json"]:
            self.print_json({"dry_run": dry_run, **asdict(applied)})
        else:
            self._print(applied, dry_run)
        if options["check"] and applied.changes:
            raise CommandError(console.printable(f"Truant differs from {file}."))

    def _print(self, applied: Applied, dry_run: bool) -> None:
        lines = []
        for change in applied.changes:
            subject = f"{change.action:<8}{change.section} {change.name}".rstrip()
            lines.append(f"{subject}: {'; '.join(change.details)}" if change.details else subject)
        count = counted(len(lines), "change")
        done = f"Dry run: {count} would be made." if dry_run else f"Made {count}."
        lines += [f"Warning: {warning}" for warning in applied.warnings]
        lines.append(done if applied.changes else "No changes.")
        if applied.unpruned:
            lines.append(
                f"No longer in the file, but still in force: {applied.unpruned:,}. "
                "See them with --prune --dry-run."
            )
        self.stdout.write("\n".join(map(console.printable, lines)))


def _apply(path: Path, url: str | None, by: str | None, options: Options) -> Applied:
    name = console.printable(os.fsencode(path.name).decode(errors="replace"))
    file = fill_variables(name, load_document(path), os.environ)
    if not url:
        caller = Caller(INSTANCE_ADMIN, console.actor(by, Via.FILE, name), timezone.now())
        return apply_file(file, caller, options)
    if by:
        raise CommandError("--by does not go with --url: the token's user makes the changes.")
    return Server(url, token()).apply(file, options)
