"""What is probably a mistake in a team, for `truant apply` and the admin to point out."""

from collections.abc import Collection
from types import SimpleNamespace

from django.contrib.auth.models import User

from truant.accounts.members import waiting_names
from truant.catalog.models import Team
from truant.catalog.name_hints import unmatched_names
from truant.catalog.ownership import Owners
from truant.wording import did_you_mean

# Finding the nearest name is slow among thousands of users.
_MOST_SUGGESTIONS = 20


def team_warnings(names: Collection[str]) -> list[str]:
    """A sentence for each doubt about the teams with these names."""
    if not names:
        return []
    owners = Owners(teams := list(Team.objects.all()))
    services = [(team, name) for team in teams if team.name in names for name in team.services]
    taken = [
        f'The team "{team}" lists "{name}", but "{owner}" lists it first, and so owns it.'
        for team, name in services
        if "*" not in name and (owner := owners.team_of(name)) != team
    ]
    scopes = (
        (f'The team "{team}"', SimpleNamespace(service=name, environment="", task="", team_id=None))
        for team, name in services
    )
    return [*_about_members(names), *taken, *unmatched_names(scopes)]


def own_team_warnings(teams: Collection[Team]) -> list[str]:
    """For the admins of these teams, who may not learn of other teams, services or users."""
    return [
        f'The team "{team}" lists "{name}", who is not a member yet. Check the spelling, or ask an '
        "admin of the instance to add or confirm the user."
        for team, name in waiting_names()
        if team in teams
    ]


def _about_members(team_names: Collection[str]) -> list[str]:
    waiting = [(team, name) for team, name in waiting_names() if team.name in team_names]
    users = set(User.objects.values_list("username", flat=True)) if waiting else set()
    warnings: list[str] = []
    for team, name in waiting:
        if name in users:
            advice = (
                "but that user appeared afterwards, and so is not a member. "
                f"If it is the right person, run `truant user confirm {name}`."
            )
        else:
            near = did_you_mean(name, users) if len(warnings) < _MOST_SUGGESTIONS else ""
            advice = "but there is no such user yet." + (near or f" Run `truant user add {name}`.")
        warnings.append(f'The team "{team}" lists "{name}", {advice}')
    return warnings
