"""Turning the user names that teams list into memberships.

A name that is listed while no user has it *waits*. Whoever next signs in from outside could choose
that name, so it becomes a member only when an admin creates the user, or confirms them.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import transaction

from truant.accounts.models import Membership, Role
from truant.actors import Actor
from truant.catalog.audit.recording import record_added, record_deleted
from truant.catalog.configuration import Origin
from truant.catalog.models import Team
from truant.catalog.ownership import steady_owners
from truant.db.bulk import among, in_batches

_SIGN_IN = Membership.Source.SIGN_IN


def waiting_names() -> list[tuple[Team, str]]:
    """Each name that a team lists, and that is not its member."""
    listed = Membership.objects.exclude(source=_SIGN_IN)
    members = set(listed.values_list("team", "user__username"))
    names = dict.fromkeys((team, name) for team, _, name in _listed(Team.objects.all()))
    return [(team, name) for team, name in names if (team.pk, name) not in members]


@transaction.atomic
def follow_lists(teams: Iterable[Team], waiting: Collection[str], now: datetime, by: Actor) -> None:
    """Make these teams' memberships agree with their lists. `waiting` is from before the change.

    A directory group that no longer gives a role loses it now, not at each member's next sign-in.
    """
    by_id = {team.pk: team for team in teams}
    listed = list(_listed(by_id.values()))
    users = User.objects.in_bulk({name for _, _, name in listed}, field_name="username")
    wanted = {
        (team.pk, role.value, user.pk): _membership(team, role, user)
        for team, role, name in listed
        if (user := users.get(name)) and (name not in waiting or _was_made_by_an_admin(user))
    }
    ended = []
    for row in Membership.objects.filter(among("team", by_id)):
        if row.source == _SIGN_IN:
            stays = row.sso_group in by_id[row.team_id].sso_groups.get(Role(row.role).plural, [])
        else:
            stays = wanted.pop((row.team_id, row.role, row.user_id), None) is not None
        if not stays:
            ended.append(row)
    change_memberships(list(wanted.values()), ended, now, by)


def change_memberships(
    new: Sequence[Membership], ended: Sequence[Membership], now: datetime, by: Actor
) -> None:
    record_deleted(ended, now, by)
    for part in in_batches(Membership, (row.pk for row in ended)):
        part.delete()
    Membership.objects.bulk_create(new, batch_size=1000, ignore_conflicts=True)
    record_added(new, now, by)


def _was_made_by_an_admin(user: User) -> bool:
    """An outside account has no password, and is created by signing in."""
    return user.last_login is None and bool(user.password) and user.has_usable_password()


def confirm_member(user: User, now: datetime, by: Actor) -> list[Membership]:
    """An admin says that this is the person whom teams list. Returns the new memberships."""
    with steady_owners():
        teams = [team for team, name in waiting_names() if name == user.username]
        roles = {(team, role) for team, role, name in _listed(teams) if name == user.username}
        new = sorted((_membership(team, role, user) for team, role in roles), key=str)
        change_memberships(new, [], now, by)
        return new


def check_rename(user: User, new_name: str) -> None:
    """Raises ValidationError. A listed user who was renamed would drop out of their teams."""
    if user.pk and new_name != user.username:
        listed = user.memberships.exclude(source=_SIGN_IN).select_related("team")
        if membership := listed.first():
            raise ValidationError(
                f'The team "{membership.team}" lists this name. Take it out of the team first.'
            )


def teams_in_words(user: User) -> str:
    """Such as "payments (admin), search (viewer through engineers)"."""
    parts = {
        f"{row.team} ({row.role}{row.sso_group and ' through '}{row.sso_group})"
        for row in user.memberships.all()
    }
    return ", ".join(sorted(parts))


def _listed(teams: Iterable[Team]) -> Iterator[tuple[Team, Role, str]]:
    return ((team, r, name) for team in teams for r in Role for name in getattr(team, r.plural))


def _membership(team: Team, role: Role, user: User) -> Membership:
    source = Membership.Source.FILE if team.origin == Origin.FILE else Membership.Source.PERSON
    return Membership(team=team, role=role, user=user, source=source)
