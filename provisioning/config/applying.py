"""Bringing the database in line with a config file, all or nothing."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

from django.db import transaction
from django.db.models import Value

from provisioning.config import claims, doubts
from provisioning.config.caller import Caller, Source
from provisioning.config.entries import Change
from provisioning.config.file_format.reading import Config, read_config
from provisioning.config.files import ConfigFile
from provisioning.config.sections.base import Pruning
from provisioning.config.sections.registry import SECTIONS
from provisioning.config.sections.tasks import key_of
from provisioning.config.takeaways import OverrideSnapshot, takeaways, tasks_at_stake
from truant.actors import TRUANT
from truant.catalog.configuration import Origin, save_rows
from truant.catalog.dependencies.hints import doubtful_references
from truant.catalog.models import Task, Team
from truant.catalog.name_hints import find_mismatches, hints_for
from truant.db.locks import lock_until_commit


@dataclass(frozen=True, slots=True)
class Options:
    prune: bool = False
    dry_run: bool = False
    """Do all the work and roll it back, to find every error."""
    take_over: bool = False


@dataclass(frozen=True, slots=True)
class Applied:
    changes: list[Change]
    unpruned: int
    """How many things this file created, no longer has, and left as they are."""
    warnings: list[str]
    """What is probably a mistake, although it was applied."""


def apply_file(file: ConfigFile, caller: Caller, options: Options) -> Applied:
    """Raises ConfigError. Whatever can be done before or after the transaction is done there."""
    caller.require_admin()
    source = Source(file.source, file.is_snapshot, options.take_over)
    config = read_config(file, replace(caller, source=source))
    teams = frozenset(entry.values["name"] for entry in config["teams"])
    caller = replace(caller, source=replace(source, teams=teams))
    writers = [s.prepare(config[s.name], caller) for s in SECTIONS if config[s.name]]
    prunings = [s.prepare_pruning(config[s.name], caller, options.prune) for s in SECTIONS]
    with transaction.atomic():
        # Two files that are applied at once must not both find a thing unclaimed.
        lock_until_commit("applying a config file")
        may_move_tasks = config["overrides"] or config["teams"] or options.prune
        before = OverrideSnapshot.load() if may_move_tasks else None
        changes, unpruned = _write(config, writers, prunings, caller, options.prune)
        has_moved_tasks = any(change.section in ("overrides", "teams") for change in changes)
        after = OverrideSnapshot.load() if has_moved_tasks else None
        at_stake = tasks_at_stake(before, after, caller) if before and after else []
        mismatches = find_mismatches(_scoped_entries(config))
        warnings = _warnings(config, caller, options)
        transaction.set_rollback(options.dry_run)
    if before and after:
        warnings += takeaways(before, after, at_stake)
    return Applied(changes, unpruned, [*hints_for(mismatches), *warnings])


def _write(
    config: Config,
    writers: list[Callable[[], list[Change]]],
    prunings: list[Pruning],
    caller: Caller,
    prune: bool,
) -> tuple[list[Change], int]:
    pruned: list[Change] = []
    unpruned = 0
    being_pruned = []
    teams = _teams_of_file(config, caller)
    # Pruning comes first, so that a renamed task can take over the slug and UUID of the old one.
    for pruning in reversed(prunings):
        section = pruning.section
        dropped = [row for row in pruning.dropped() if row.config_file_team in teams]
        leftovers = [row for row in dropped if section.is_prunable(row, caller)]
        released = [row for row in dropped if not section.is_prunable(row, caller)]
        for row in released:
            claims.release(row)
        save_rows(released, caller.now, TRUANT)
        if not prune:
            unpruned += len(leftovers)
        elif leftovers:
            being_pruned.append((section, leftovers))
            pruned += pruning.prune(leftovers)
    written = [change for write in writers for change in write()]
    for section, leftovers in being_pruned:
        section.finish_pruning(leftovers, caller)
    return written + pruned, unpruned


def _teams_of_file(config: Config, caller: Caller) -> set[int | None]:
    """The teams whose file this is. None stands for the instance.

    An admin of several teams may keep a file of the same name for each. So theirs is the file of
    only those teams that its entries are about.
    """
    if caller.runs_instance:
        return {None}
    teams = caller.managed(Team.objects.all())
    names = {entry.values.get("team") for entries in config.values() for entry in entries}
    names |= {caller.only_team, *(entry.values["name"] for entry in config["teams"])}
    services = {entry.values["service"] for entry in config["tasks"]}
    owners = {caller.access.team_of(service) for service in services}
    return {team.pk for team in teams if team.name in names or team in owners}


def _warnings(config: Config, caller: Caller, options: Options) -> list[str]:
    teams = doubts.about_teams({entry.values["name"] for entry in config["teams"]}, caller.access)
    unclaimed = _about_unclaimed_rows() if options.prune and caller.runs_instance else []
    declared = [(entry.place, key_of(entry), entry.values["after"]) for entry in config["tasks"]]
    doubtful = doubtful_references(declared, caller.access.visible(Task.objects.all()))
    return [*teams, *doubtful, *doubts.about_all_channels(caller.access), *unclaimed]


def _about_unclaimed_rows() -> list[str]:
    first, *others = (
        section.model.objects.filter(origin=Origin.FILE, config_file="")
        .values_list(Value(section.name))
        .order_by()
        for section in SECTIONS
    )
    listed = ", ".join(sorted(name for (name,) in first.union(*others)))
    return [
        f"An earlier release did not record which file made some of these: {listed}. They are not "
        "pruned until a file has named them."
    ] * bool(listed)


def _scoped_entries(config: Config) -> list[tuple[str, Any]]:
    """The entries that apply to a service, an environment and a task, each with its place."""
    teams = dict(Team.objects.values_list("name", "pk"))
    return [
        (
            entry.place,
            SimpleNamespace(**entry.values, team_id=teams.get(entry.values.get("team", ""))),
        )
        for section in SECTIONS
        if doubts.has_scope(section.model)
        for entry in config[section.name]
    ]
