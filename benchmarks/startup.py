"""How long a command takes to start, beside Django's own check of an empty project."""

import subprocess
import tempfile

from benchmarks.harness.report import Row, alternate
from tests.support.instance import BIN, Instance


def run() -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        truant = Instance(folder)
        truant.run("migrate")
        subprocess.run([BIN / "django-admin", "startproject", "empty", folder], check=True)
        check = [BIN / "django-admin", "check", "--pythonpath", folder, "--settings=empty.settings"]
        ours, django = alternate(
            lambda: truant.run("issues"),
            lambda: subprocess.run(check, check=True, capture_output=True),
            rounds=21,
        )
    return [Row("`truant issues`", ours, "`django-admin check`, empty", django, at_most=1.5)]
