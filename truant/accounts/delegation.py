"""What a team's admin may write, so that managing a team's rows gains them no reach.

Whatever saves a row for a user calls `vet` first, and validates the row afterwards.
"""

import re
from collections.abc import Collection
from typing import Any

from django.core.exceptions import PermissionDenied, ValidationError

from truant.accounts.access import Access
from truant.accounts.models import Role
from truant.catalog.models import HasAddress, Service, Task, Team, TeamOwned

MEMBER_FIELDS = tuple(role.plural for role in Role)
_VARIABLE = re.compile(r"\$\{\w+\}")


def vet(access: Access, row: Any, entered: Collection[str]) -> None:
    """Check an edited, unsaved row, and record whether its address can be trusted.

    `entered` names the fields for which the user gave a value, even if it is the stored one.
    Raises ValidationError for what they can correct, and PermissionDenied for the rest.
    """
    if access.may(Role.ADMIN):
        trust_address(row, entered)
        return
    _check_owner(access, row)
    # Only where a file would fill one in. In a description, say, `${HOME}` is plainly text.
    for name in (*row.SECRET_FIELDS, *row.VARIABLE_FIELDS):
        if name in entered and _VARIABLE.search(str(getattr(row, name))):
            raise ValidationError({name: "A team cannot use the server's variables."})
    if isinstance(row, HasAddress) and row.is_edited(*row.ADDRESS_FIELDS):
        _restrict_address(row, entered)


def trust_address(row: Any, entered: Collection[str]) -> None:
    """For a row that the instance writes. It vouches only for an address that it gives itself."""
    if isinstance(row, HasAddress) and row.ADDRESS_FIELDS[0] in entered:
        row.is_restricted = False


def team_for_key(access: Access, service: str) -> Team | None:
    """Whose a new report key is, unless a team is named. A team's admin makes it for the team."""
    return None if access.may(Role.ADMIN) else access.team_of(service)


def _check_owner(access: Access, row: Any) -> None:
    """The row must be the user's both before and after the edit."""
    if isinstance(row, TeamOwned):
        teams = access.team_ids(Role.ADMIN) or ()
        if not row._state.adding and getattr(row, "stored", {}).get("team_id") not in teams:
            raise PermissionDenied
        if row.team_id not in teams:
            raise ValidationError({"team": "Choose one of your teams."})
    elif isinstance(row, Service):
        if not access.may(Role.ADMIN, row.name):
            raise ValidationError({"name": "No team of yours owns this name."})
    elif isinstance(row, Task):
        access.require(Role.ADMIN, row.service)
        # Even a retired task keeps its UUID from other teams: its job may ping it again.
        holders = Task.objects.filter(uuid=row.uuid) if row.uuid else Task.objects.none()
        if holders.count() > access.rows(holders, Role.ADMIN).count():
            raise ValidationError({"uuid": "This UUID cannot be used. Make up a new one."})
    elif isinstance(row, Team):
        access.require(Role.ADMIN, row)
        names = (field.attname for field in Team._meta.concrete_fields)
        if row.is_edited(*(name for name in names if name not in MEMBER_FIELDS)):
            raise PermissionDenied
    else:
        raise PermissionDenied


def _restrict_address(row: HasAddress, entered: Collection[str]) -> None:
    """No stored secret may follow a new address, since someone else may have stored it."""
    if kept := [name for name in row.SENT_SECRETS if getattr(row, name) and name not in entered]:
        why = "The address has changed, so the stored value cannot stay. Type it again or clear it."
        raise ValidationError(dict.fromkeys(kept, why))
    row.is_restricted = bool(getattr(row, row.ADDRESS_FIELDS[0]))
