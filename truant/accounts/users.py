"""The changes to users and their instance-wide roles. None may leave the instance with no admin."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from typing import Any

from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX
from django.contrib.auth.models import Group, User
from django.db import transaction
from django.db.models import QuerySet

from truant.accounts.members import confirm_member
from truant.accounts.models import ApiToken, Authenticator, DirectoryRole, Role
from truant.accounts.roles import IS_ADMIN, update_staff
from truant.actors import Actor
from truant.catalog.audit.recording import Edit, record, watching
from truant.db.locks import lock_until_commit


class LastAdmin(Exception):
    """The change was undone, because nobody could have opened the admin afterwards."""


@contextmanager
def keeping_an_admin() -> Iterator[None]:
    """A transaction that raises LastAdmin, and is undone, if it takes the last admin away."""
    with transaction.atomic():
        # Without the lock, two admins could each remove the other at the same moment.
        lock_until_commit("admins")
        before = _admins().first()
        yield
        if before and not _admins().exists():
            raise LastAdmin(f"{before} is the last admin. Make someone else an admin first.")


def _admins() -> QuerySet[User]:
    """A program's user does not count: it has no password, and has never signed in."""
    users = User.objects.filter(IS_ADMIN, is_active=True)
    return users.exclude(password__startswith=UNUSABLE_PASSWORD_PREFIX, last_login=None).distinct()


def admin_addresses() -> list[str]:
    """A few addresses at which to ask for access."""
    return list(_admins().exclude(email="").order_by("email").values_list("email", flat=True)[:3])


def is_last_admin(user: User | None) -> bool:
    return list(_admins()[:2]) == [user]


def recording_user(user: User, now: datetime, by: Actor) -> AbstractContextManager[None]:
    """A transaction that tells the audit log what it changed in this user, who may be new."""
    return watching(user, _audited_values, now, by)


def record_new_user(user: User, now: datetime, by: Actor) -> None:
    record([Edit(user, None, _audited_values(user))], now, by)


def _audited_values(user: User) -> dict[str, Any] | None:
    """Read from the database, because a form has already changed the instance."""
    stored = User.objects.filter(pk=user.pk)
    if not (found := stored.values("username", "email", "is_active", "is_superuser", "password")):
        return None
    values: dict[str, Any] = dict(found[0])
    if values["password"].startswith(UNUSABLE_PASSWORD_PREFIX):
        values["password"] = ""
    codes = Authenticator.objects.filter(user=user).values_list("recovery_digests", flat=True)
    return values | {
        "roles": sorted(Group.objects.filter(user=user).values_list("name", flat=True)),
        "tokens": [token.prefix for token in ApiToken.objects.filter(user=user, revoked_at=None)],
        "two_factor": "on" if codes else [],
        "recovery_codes": codes[0] if codes else [],
    }


@transaction.atomic
def add_user(user: User, groups: Iterable[Group], now: datetime, by: Actor) -> None:
    """For a user whom an admin creates, never for a sign-in: it joins the teams that list it."""
    save_user(user, groups, now, by)
    confirm_member(user, now, by)


def save_user(user: User, groups: Iterable[Group], now: datetime, by: Actor) -> None:
    """Raises LastAdmin. `groups` are all the user's groups, including the roles."""
    groups = list(groups)
    with keeping_an_admin(), recording_user(user, now, by):
        # A sign-in may be writing `last_login` at this moment.
        columns = [one.name for one in User._meta.concrete_fields if not one.primary_key]
        user.save(update_fields=set(columns) - {"last_login"} if user.pk else None)
        user.groups.set(groups)
        names = [group.name for group in groups]
        DirectoryRole.objects.filter(user=user).exclude(role__in=names).delete()
        update_staff(User.objects.filter(pk=user.pk))


@transaction.atomic
def set_roles(user: User, roles: Collection[str], now: datetime, by: Actor) -> None:
    """Replace a user's instance-wide roles, and keep their other groups. Raises LastAdmin."""
    others = user.groups.exclude(name__in=Role.values)
    save_user(user, [*others, *Group.objects.filter(name__in=roles)], now, by)
    # A role that a sign-in gave is now a person's choice, so no later sign-in takes it away.
    DirectoryRole.objects.filter(user=user).delete()


def change_password(user: User, password: str, now: datetime, by: Actor) -> None:
    """Django then refuses the sessions that began under the old one."""
    user.set_password(password)
    with recording_user(user, now, by):
        user.save(update_fields=["password"])


def delete_users(users: Sequence[User], now: datetime, by: Actor) -> None:
    """Raises LastAdmin. A team that lists one of the names keeps it, as a name that waits."""
    with keeping_an_admin():
        record([Edit(user, _audited_values(user), None) for user in users], now, by)
        User.objects.filter(pk__in=[user.pk for user in users]).delete()
