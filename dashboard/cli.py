"""The `truant` command."""

import os
import sys


def main() -> None:
    from django.conf import settings
    from django.core.exceptions import ImproperlyConfigured
    from django.core.management import execute_from_command_line

    os.environ["DJANGO_SETTINGS_MODULE"] = "dashboard.settings"
    try:
        settings.INSTALLED_APPS  # noqa: B018  (loads the settings, so that a bad one is named)
    except (ImproperlyConfigured, OSError) as error:
        sys.exit(f"Truant cannot start: {error}")
    try:
        execute_from_command_line(["truant", *sys.argv[1:]])
    except BrokenPipeError:
        # The reader, such as `head`, has all it wants.
        os._exit(0)
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
