"""The `truant` command."""

import gc
import io
import os
import sys

_LISTED_FIRST = ("demo", "serve")
_HELP = ("help", "--help", "-h")
# Truant's own commands check for a ledger themselves. These are Django's that need one.
_NEED_A_LEDGER = (
    *("changepassword", "createsuperuser", "clearsessions", "remove_stale_contenttypes"),
    *("dbshell", "dumpdata", "loaddata", "flush", "inspectdb", "showmigrations", "runserver"),
    *("sqlflush", "sqlmigrate", "sqlsequencereset", "createcachetable"),
)
# Their models say which keys of a config file may hold variables.
_APPS_OF_THE_CONFIG_FILE = (
    *("django.contrib.auth", "django.contrib.contenttypes", "django.contrib.sessions"),
    *("truant.db", "truant.catalog", "truant.accounts", "truant.runs"),
    *("issues", "notifications", "scanner", "provisioning"),
)


def main() -> None:
    # By default the collector runs after every 700 new objects. Passes and batches of
    # reports make many thousands, and hardly any garbage that only the collector could free.
    gc.set_threshold(20_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the locale cannot encode must not end the command.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _dispatch(sys.argv[1:] or ["help"])
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has all it wants.
        os._exit(0)
    except KeyboardInterrupt:
        sys.exit(130)


def _dispatch(arguments: list[str]) -> None:
    from django.conf import settings
    from django.core.management import execute_from_command_line

    if arguments[0] in ("version", "--version"):
        from importlib.metadata import version

        print(f"Truant {version('truant')}")
    elif arguments[0] in _HELP:
        _help(arguments[1:])
    else:
        if arguments[0] == "demo":
            # The demo uses none of the real settings, so a mistake in them must not stop it.
            settings.configure(INSTALLED_APPS=["provisioning"])
        elif arguments[0] in ("apply", "export") and any(map(_is_url_option, arguments)):
            _configure_for_remote_use()
        else:
            _start_django()
        is_listed = arguments[0] in _NEED_A_LEDGER or arguments[0].startswith("axes_")
        if is_listed and not {"--help", "-h"}.intersection(arguments):
            _exit_without_ledger()
        execute_from_command_line(["truant", *arguments])


def _is_url_option(argument: str) -> bool:
    return argument.partition("=")[0] == "--url"


def _configure_for_remote_use() -> None:
    """Load no setting: where the command runs, DATABASE_URL may well be another program's."""
    from pathlib import Path

    from django.conf import settings
    from django.core.exceptions import ImproperlyConfigured

    from dashboard.server.deployment import load_env_file
    from truant.certificates import trust_system_authorities

    try:
        if Path(".env").is_file():
            load_env_file(Path(".env"))
    except (ImproperlyConfigured, OSError) as error:
        sys.exit(f"Truant cannot start: {error}")
    trust_system_authorities()
    settings.configure(INSTALLED_APPS=_APPS_OF_THE_CONFIG_FILE)


def _exit_without_ledger() -> None:
    from django.core.management import CommandError
    from django.db import Error

    from truant.db.creation import require_ledger

    try:
        require_ledger()
    except CommandError as error:
        sys.exit(f"CommandError: {error}")
    except Error as error:
        sys.exit(f"CommandError: The database failed: {error}")


def _start_django() -> None:
    import django
    from django.conf import settings
    from django.core.exceptions import ImproperlyConfigured

    # What start-up makes lives for good, so no collection need search it, not even the one at exit.
    gc.disable()
    os.environ["DJANGO_SETTINGS_MODULE"] = "dashboard.server.settings"
    try:
        settings.INSTALLED_APPS  # noqa: B018  (loads the settings, so that a bad one is named)
    except (ImproperlyConfigured, OSError) as error:
        sys.exit(f"Truant cannot start: {error}")
    django.setup()
    gc.freeze()
    gc.enable()


def _help(topic: list[str]) -> None:
    from django.core.management import execute_from_command_line

    # Commands cannot be loaded without settings, but help must work whatever the ledger's are.
    os.environ.update(DATABASE_URL="", SECRET_KEY="unused")
    _start_django()
    if topic:
        execute_from_command_line(["truant", "help", *topic])
    else:
        print(_overview())


def _overview() -> str:
    from django.core.management import get_commands, load_command_class

    apps = get_commands()
    own = {name for name, app in apps.items() if not app.startswith(("django.", "axes"))}
    rows = [
        f"  {name:<{max(map(len, own))}}  {load_command_class(apps[name], name).help}"
        for name in (*_LISTED_FIRST, *sorted(own.difference(_LISTED_FIRST)))
    ]
    return "\n".join(
        [
            "Truant is a self-hosted monitor for scheduled tasks.",
            "",
            "Usage: truant COMMAND [OPTIONS]",
            "",
            *rows,
            "",
            "`truant COMMAND --help` lists a command's options.",
            "Django's commands work too, such as check and shell.",
            "`truant help --commands` lists them all.",
        ]
    )


if __name__ == "__main__":
    main()
