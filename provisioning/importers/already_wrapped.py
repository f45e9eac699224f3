"""Reads what a job that already runs under `truant-run` declares in its options."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from provisioning.importers.declaring import Declaration
from truant.judge.durations import parse_duration


def runner_options(arguments: Sequence[str]) -> dict[str, str]:
    """The options in the words after `truant-run`. A switch's value is meaningless."""
    options: dict[str, str] = {}
    for word, following in pairwise([*arguments, ""]):
        if word == "--":
            break
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            options.setdefault(name, value if equals else following)
    return options


def as_wrapped(scheduled: Declaration, options: dict[str, str]) -> Declaration:
    """What a job that already uses `truant-run` says of itself, or else what its scheduler does."""
    declared = replace(
        scheduled,
        name=options["task"].strip(),
        environment=options.get("environment", scheduled.environment),
        scheduler="scheduler" in options,
    )
    zone = options.get("timezone", scheduled.timezone).replace("system", "")
    if "ad-hoc" in options:
        return replace(declared, schedule="", every=None)
    if "schedule" in options and "$" not in options["schedule"] + zone:
        dialect = options.get("dialect", "")
        return replace(
            declared, schedule=options["schedule"], every=None, timezone=zone, dialect=dialect
        )
    try:
        return replace(declared, schedule="", every=parse_duration(options["every"]))
    except (KeyError, ValueError):
        return declared
