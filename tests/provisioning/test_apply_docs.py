"""The pages on the config file, thresholds and commands agree with the code."""

import re
from io import StringIO

import pytest
from django.conf import settings
from django.core.management import call_command, get_commands

from provisioning.config.sections.registry import SECTIONS
from truant.judge.thresholds import THRESHOLDS


def page(name):
    return (settings.BASE_DIR / "docs" / name).read_text(encoding="utf-8")


def applied(toml, folder):
    (folder / "truant.toml").write_text(toml, encoding="utf-8")
    call_command("apply", folder / "truant.toml", stdout=(out := StringIO()))
    return out.getvalue()


def test_the_thresholds_page_is_the_table():
    listed = re.findall(r"^\| `(\w+)` \| `(\w+)` \| (.+) \|$", page("thresholds.md"), re.M)
    assert listed == [(t.name, t.format(t.default), t.meaning) for t in THRESHOLDS.values()]


@pytest.mark.parametrize("section", SECTIONS, ids=lambda section: section.name)
def test_every_key_is_described_under_its_section(section):
    text = page("configuration.md").split(f"### `{section.heading}`")[1].split("\n#")[0]
    assert [key for key in section.keys if f"`{key}`" not in text and key not in THRESHOLDS] == []


def test_the_example_prints_what_the_page_shows(db, tmp_path, monkeypatch):
    monkeypatch.setenv("OPS_WEBHOOK", "http://127.0.0.1:1/hook")
    toml, shown = re.findall(r"```\w+\n(.*?)```", page("configuration.md"), re.S)[:2]
    assert "$ truant apply truant.toml\n" + applied(toml, tmp_path) == shown


def test_the_examples_of_overrides_apply(db, tmp_path):
    examples = re.findall(r"```toml\n(.*?)```", page("thresholds.md"), re.S)
    assert applied("".join(examples), tmp_path).endswith("Made 2 changes.\n")


def test_every_command_is_listed():
    ours = [
        name
        for name, app in get_commands().items()
        if (settings.BASE_DIR / app.replace(".", "/")).is_dir()
    ]
    listed = re.findall(r"^\| `truant (\w+)", page("commands.md"), re.M)
    assert "apply" in ours
    assert [name for name in ours if name not in listed] == []
