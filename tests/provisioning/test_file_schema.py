"""The config file's JSON Schema accepts what the manual shows, and marks typical mistakes."""

import json
import re
import tomllib
from io import StringIO

import pytest
from django.conf import settings
from django.core.management import call_command
from jsonschema import Draft7Validator

from provisioning.config.file_format.schema import file_schema
from provisioning.config.sections.registry import SECTIONS

TASK = '[[tasks]]\nservice = "shop"\nname = "export"\n'


def mistakes(toml):
    """Editors give TOML's dates and times to the schema as text."""
    document = json.loads(json.dumps(tomllib.loads(toml), default=lambda time: time.isoformat()))
    return [error.message for error in Draft7Validator(file_schema()).iter_errors(document)]


def test_the_command_and_the_server_give_one_valid_schema(client):
    call_command("schema", stdout=(printed := StringIO()))
    served = client.get("/api/v1/config.schema.json").json()
    assert served == json.loads(printed.getvalue()) == file_schema()
    Draft7Validator.check_schema(served)


def test_it_accepts_every_example_in_the_manual():
    root = settings.BASE_DIR
    examples = [path.read_text(encoding="utf-8") for path in root.glob("provisioning/demo/*.toml")]
    for page in [root / "README.md", *sorted((root / "docs").rglob("*.md"))]:
        examples += re.findall(r"```toml\n(.*?)```", page.read_text(encoding="utf-8"), re.S)
    assert len(examples) > 10
    assert {toml: found for toml in examples if (found := mistakes(toml))} == {}


@pytest.mark.parametrize(
    "toml",
    [
        'source = "billing"',
        TASK + 'every = 90\nuuid = "${EXPORT_UUID}"\ntags = "nightly"',
        '[defaults]\nmissed_after = "1h 30m"\ndeadline = "off"\nearly_by = "auto"',
        '[[maintenance]]\nname = "a"\nstart = 2027-03-01T22:00:00Z\nend = "2027-03-02 01:00"',
        "[digest]\nat = 07:30:00",
        '[[digest]]\nteam = "a"\n[[digest]]\nat = "7:30"',
    ],
)
def test_it_accepts_each_way_to_write_a_value(toml):
    assert mistakes(toml) == []


@pytest.mark.parametrize(
    "toml",
    [
        '[[task]]\nservice = "shop"\nname = "export"',
        '[tasks]\nservice = "shop"\nname = "export"',
        '[[tasks]]\nname = "export"',
        TASK + 'shedule = "0 2 * * *"',
        TASK + 'every = "daily"',
        TASK + 'scheduler = "true"',
        TASK + 'uuid = "export"',
        'missed_after = "10m"',
        '[[defaults]]\nmissed_after = "10m"',
        '[defaults]\nkeep_successful = "6M"',
        '[defaults]\nmissed_after = "off"',
        "[defaults]\nfailure_threshold = 0",
        '[[overrides]]\ntask = "*"\nmax_failure_probes = 3',
        '[[overrides]]\ntask = "*"\nhosts = "web-1"',
        '[[channels]]\nname = "ops"\nkind = "slak"',
        '[[rules]]\nname = "all"',
        '[[teams]]\nname = "a"\nsso_groups = { owners = "leads" }',
        '[[maintenance]]\nname = "a"\nend = "tomorrow"',
        '[digest]\nat = "8am"',
    ],
)
def test_it_marks_a_mistake(toml):
    assert len(mistakes(toml)) == 1


def test_it_has_every_key_of_every_section():
    for section in SECTIONS:
        described = file_schema()["properties"][section.name]
        entry = described.get("items") or described.get("anyOf", [described])[0]
        assert list(entry["properties"]) == list(section.keys)
