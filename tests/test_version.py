"""The server and the client are packaged apart, so each states the version in its own file."""

import re
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("package", ["pyproject.toml", "client/pyproject.toml"])
def test_a_package_has_the_newest_version_in_the_changelog(package):
    versions = re.findall(r"^## (\d\S+)$", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)
    assert tomllib.loads((ROOT / package).read_text())["project"]["version"] == versions[0]
