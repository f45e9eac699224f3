"""Which maintenance windows a user is shown, and for whom they may open and end one."""

from collections.abc import Iterable
from datetime import datetime
from functools import cached_property

from django.core.exceptions import PermissionDenied, ValidationError

from notifications.maintenance import Patterns, windows_for
from notifications.models import MaintenanceWindow
from truant.accounts.access import Access
from truant.accounts.models import Role
from truant.catalog.models import Service, Task, Team
from truant.judge.patterns import fits


class NotYours(Exception):
    """The user sees no team or service of this name. It does not say whether one exists."""


def visible_windows(
    windows: Iterable[MaintenanceWindow], access: Access
) -> list[MaintenanceWindow]:
    """A member sees their teams' windows, and those of the instance that hold back their news."""
    own = _OwnNames(access)
    return [
        window
        for window in windows
        if access.may(Role.VIEWER, window) or (not window.team_id and own.are_covered_by(window))
    ]


def find_window(pk: int, access: Access) -> MaintenanceWindow | None:
    return next(iter(visible_windows(MaintenanceWindow.objects.filter(pk=pk), access)), None)


def team_for_window(service: str, team: str, access: Access) -> Team | None:
    """Whose window a user means by a service's name or pattern, and optionally a team's name.

    None is the instance. Raises NotYours, PermissionDenied or ValidationError.
    """
    teams, service = access.visible(Team.objects.all()), service.strip()
    if team and not (teams := teams.filter(name=team)):
        raise NotYours(f'There is no team "{team}".')
    if not team and access.may(Role.RESPONDER):
        return None
    if "*" not in service:
        owner = access.team_of(service)
        if not (teams := teams.filter(pk=owner.pk if owner else 0)):
            whose = f'the team "{team}"' if team else "your teams"
            raise NotYours(f'There is no service "{service}" in {whose}.')
    allowed = list(access.rows(teams, Role.RESPONDER))
    if not allowed:
        raise PermissionDenied("This needs the responder role.")
    if allowed[1:]:
        names = ", ".join(one.name for one in allowed)
        raise ValidationError(f'Say which team this is for, with "team": one of {names}.')
    return allowed[0]


def windows_to_end(
    patterns: Patterns, team: Team | None, access: Access, now: datetime
) -> list[MaintenanceWindow]:
    """The same pattern covers other services in another team, so it must be this team's."""
    is_one_service = "*" not in patterns[0]
    return [
        window
        for window in windows_for(patterns, now)
        if access.may(Role.RESPONDER, window) and (is_one_service or window.team == team)
    ]


class _OwnNames:
    """Reads the user's services and tasks at most once each, and only if a window names some."""

    def __init__(self, access: Access) -> None:
        self._access = access

    def are_covered_by(self, window: MaintenanceWindow) -> bool:
        if {*window.patterns} <= {"", "*"}:
            return not self._access.sees_nothing
        rows = self._services if window.task in ("", "*") else self._tasks
        return any(all(map(fits, window.patterns, names)) for names in rows)

    @cached_property
    def _services(self) -> list[tuple[str, ...]]:
        return list(self._access.visible(Service.objects.values_list("name", "environment")))

    @cached_property
    def _tasks(self) -> list[tuple[str, ...]]:
        names = Task.objects.values_list("service__name", "service__environment", "name")
        return list(self._access.visible(names))
