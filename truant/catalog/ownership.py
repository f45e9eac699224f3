"""Which team owns a service's name, and keeping `Service.team` true to that.

Creating a service and changing teams take turns. Otherwise a service that is first seen while a
team is being saved would be missed by both: neither transaction sees the other's row.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime

from django.apps import apps
from django.core.exceptions import ValidationError
from django.db import transaction

from truant.actors import TRUANT
from truant.catalog.configuration import save_rows
from truant.catalog.judgement_requests import request_judgement
from truant.catalog.models import Service, Team, TeamOwned
from truant.db.locks import lock_until_commit
from truant.judge.patterns import matches

_LOCK = "owners of services"


class Owners:
    """Answers for any name, even one that no service has yet. For a row, read `Service.team`."""

    def __init__(self, teams: Iterable[Team]) -> None:
        self._exact: dict[str, Team] = {}
        self._patterns: list[tuple[str, Team]] = []
        for team in teams:
            for name in team.services:
                if "*" in name:
                    self._patterns.append((name, team))
                else:
                    self._exact.setdefault(name, team)

    @classmethod
    def load(cls) -> "Owners":
        return cls(Team.objects.all())

    def team_of(self, service: str) -> Team | None:
        """An exact name beats a pattern. After that, the first listed team wins."""
        fitting = (team for pattern, team in self._patterns if matches(pattern, service))
        return self._exact.get(service) or next(fitting, None)

    def team_id_of(self, service: str) -> int | None:
        return team.pk if (team := self.team_of(service)) else None

    def require_owner(self, team: Team, service: str) -> None:
        """Raises ValidationError, in the same words whoever else owns the name, if anyone does."""
        if self.team_of(service) != team:
            raise ValidationError({"service": f'The team "{team}" does not own this service.'})


def owned_models() -> list[type[TeamOwned]]:
    return [model for model in apps.get_models() if issubclass(model, TeamOwned)]


@contextmanager
def steady_owners() -> Iterator[Owners]:
    """A transaction during which no team changes, as creating a service needs."""
    with transaction.atomic(savepoint=False):
        lock_until_commit(_LOCK, shared=True)
        yield Owners.load()


@contextmanager
def changing_owners(now: datetime) -> Iterator[None]:
    """A transaction in which to change teams. At its end, each service gets its owner."""
    with transaction.atomic():
        lock_until_commit(_LOCK)
        before = dict(Service.objects.values_list("pk", "team"))
        yield
        owners, services = Owners.load(), list(Service.objects.all())
        for service in services:
            service.team = owners.team_of(service.name)
        save_rows(services, now, TRUANT)
        for model in owned_models():
            model.follow_owners(owners.team_of)
        if any(service.team_id != before.get(service.pk) for service in services):
            # A team's overrides apply only to its services, so verdicts may change.
            request_judgement()
