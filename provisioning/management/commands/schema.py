"""`truant schema`: the JSON Schema of the config file."""

import json
from typing import Any

from provisioning.config.file_format.schema import file_schema
from truant import console


class Command(console.Command):
    help = "Prints the JSON Schema of the config file, for editors."
    uses_database = False

    def handle(self, *args: Any, **options: Any) -> None:
        self.stdout.write(json.dumps(file_schema(), indent=2))
