"""Writing and deleting single entries of any section, with one user's rights.

    section, caller = SECTIONS_BY_NAME["rules"], Caller(access, by, now)
    row = write_entry(section, {"name": "pages", "channels": ["ops"]}, caller)
    row = write_entry(section, {"cooldown": "5m", "service": None}, caller, row)
    delete_entry(section, row, caller)

Find a row in `section.managed(caller)`. Each function raises ConfigError, which is Forbidden for a
lack of rights, and Conflict for a name that is taken or a row that is in use.
"""

from collections.abc import Mapping
from typing import Any

from django.db import IntegrityError, transaction

from provisioning.config import doubts
from provisioning.config.caller import Caller
from provisioning.config.checking import check_entry
from provisioning.config.entries import Conflict, Forbidden
from provisioning.config.sections.base import Section


def write_entry(section: Section, table: Mapping[str, Any], caller: Caller, row: Any = None) -> Any:
    """Create a row or, given one, change only the keys in `table`. Returns it as it is stored."""
    row = _current(section, row, caller)
    entry = check_entry(section, table, caller, row)
    taken = entry.error(", ".join(section.identity), "one like this already exists.", Conflict)
    try:
        with transaction.atomic():
            # Checking may look up a host, so it is done before the lock. If another request has
            # changed the row since, the values that this entry keeps are out of date.
            if row and section.table_of(latest := _locked(section, row)) != section.table_of(row):
                entry = check_entry(section, table, caller, latest)
            holder = entry.identity != entry.replaces and section.find(entry.identity, caller)
            # Declaring a retired task brings it back, so that a deleted one can be made again.
            if holder and (row or not getattr(holder, "retired_at", None)):
                raise taken
            section.write([entry], caller)
            # Not only among the caller's: they may just have taken themselves out of a team.
            return section.rows().get(pk=row.pk) if row else section.find(entry.identity, caller)
    except IntegrityError:
        raise taken from None


@transaction.atomic
def delete_entry(section: Section, row: Any, caller: Caller) -> None:
    """A task is retired instead, since its history stays."""
    section.remove([_current(section, row, caller)], caller)


def warnings_about(section: Section, row: Any, caller: Caller) -> list[str]:
    """What is probably a mistake in a row that was just written."""
    warnings = []
    if row.claim:
        warnings.append(
            f"The file {row.owning_file} owns this. Its next apply may undo the change."
        )
    label = '"{}"'.format
    return warnings + doubts.about_rows(section.model, [row], label, caller.access, caller.now)


def _locked(section: Section, row: Any) -> Any:
    if (
        latest := section.rows()
        .select_for_update(of=["self"], no_key=True)
        .filter(pk=row.pk)
        .first()
    ):
        return latest
    raise Conflict("It has just been deleted.")


def _current(section: Section, row: Any, caller: Caller) -> Any:
    section.admit(caller)
    if row and not (row := section.managed(caller).filter(pk=row.pk).first()):
        raise Forbidden("This needs the admin role.")
    return row
