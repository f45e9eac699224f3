"""Applying and exporting config files, locally or with a user's token."""

import json
import tomllib

import pytest

from provisioning.config.file_format.packing import pack
from provisioning.config.files import fill_variables
from tests.provisioning.test_teams import run


@pytest.fixture
def apply(tmp_path):
    """Returns what the command prints."""

    def apply(toml, *options, name="truant.toml"):
        (tmp_path / name).write_text(toml, encoding="utf-8")
        return run("apply", tmp_path / name, *options)

    return apply


def send(caller, toml, name="truant.toml", **options):
    """As the command does where no variable is set."""
    file = fill_variables(name, tomllib.loads(toml), {})
    variables = {
        entry: {key: {"problem": one.problem, "unset": one.unset} for key, one in keys.items()}
        for entry, keys in file.variables.items()
    }
    body = {"name": name, "variables": variables, **pack(file.document), **options}
    return caller.post("/api/v1/config/apply", json.dumps(body))


def channel(name, more=""):
    return f'[[channels]]\nname = "{name}"\nkind = "email"\nto = "a@example.com"\n{more}\n'


def override(pattern, more=""):
    return f'[[overrides]]\ntask = "{pattern}"\n{more}\n'


def task(name, service="shop", more=""):
    return f'[[tasks]]\nservice = "{service}"\nname = "{name}"\n{more}\n'
