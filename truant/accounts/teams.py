"""The changes to teams, which the admin, the config file and sign-in share."""

from collections.abc import Collection, Sequence
from datetime import datetime

from django.contrib.auth.models import User

from truant.accounts.members import change_memberships, follow_lists, waiting_names
from truant.accounts.models import Membership, Role
from truant.actors import Actor
from truant.catalog.configuration import delete_rows, place_new_rows_last, save_order, save_rows
from truant.catalog.models import Team, TeamOwned
from truant.catalog.ownership import changing_owners, owned_models, steady_owners
from truant.db.bulk import among


class TeamInUse(Exception):
    """A team cannot be deleted, because what belongs to it would then reach every service."""


def save_teams(teams: Sequence[Team], now: datetime, by: Actor) -> None:
    """Save teams, and give them the services and the members that they list.

    New teams are listed last, so that they take no service from an existing pattern.
    """
    with changing_owners(now):
        place_new_rows_last(Team, teams)
        waiting = {name for _, name in waiting_names()}
        save_rows(teams, now, by)
        follow_lists(
            Team.objects.filter(among("pk", [team.pk for team in teams])), waiting, now, by
        )


def reorder_teams(teams: Sequence[Team], now: datetime, by: Actor) -> None:
    """`teams` are all that exist, in their new order."""
    with changing_owners(now):
        save_order(teams, now, by)


def delete_teams(teams: Sequence[Team], now: datetime, by: Actor) -> None:
    """Raises TeamInUse. Their services pass to the next team that fits, or to none."""
    with changing_owners(now):
        if held := belongings(teams, now):
            team = held[0].team
            names = (f'the {row._meta.verbose_name} "{row}"' for row in held if row.team == team)
            raise TeamInUse(
                f'The team "{team}" still has {", ".join(names)}. Delete or move those first.'
            )
        for model in owned_models():
            model._default_manager.filter(model.spent(now), team__in=teams).delete()
        delete_rows(teams, now, by)


def belongings(teams: Sequence[Team], now: datetime) -> list[TeamOwned]:
    """What stops these teams from being deleted."""
    return [
        row
        for model in owned_models()
        for row in model._default_manager.filter(~model.spent(now), team__in=teams)
    ]


def follow_directory_groups(user: User, groups: Collection[str], now: datetime, by: Actor) -> None:
    """Call at each sign-in, with all the user's directory groups, even if there are none.

    It replaces the memberships that earlier sign-ins gave. Those from a file or a person stay.
    """
    with steady_owners():
        wanted = {
            (team.pk, role.value, group)
            for team in Team.objects.all()
            for role in Role
            for group in team.sso_groups.get(role.plural, [])
            if group in groups
        }
        source = Membership.Source.SIGN_IN
        given = Membership.objects.filter(user=user, source=source)
        held = {(row.team_id, row.role, row.sso_group): row for row in given}
        ended = [held[key] for key in sorted(held.keys() - wanted)]
        new = [
            Membership(user=user, team_id=team, role=role, sso_group=group, source=source)
            for team, role, group in sorted(wanted - held.keys())
        ]
        change_memberships(new, ended, now, by)
