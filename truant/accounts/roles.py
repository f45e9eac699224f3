"""The instance-wide roles, which are the Django groups viewer, responder and admin."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from django.apps import apps as installed
from django.apps.registry import Apps
from django.contrib.auth.management import create_permissions
from django.contrib.auth.models import Group, Permission, User
from django.db.models import Q, QuerySet

from truant.accounts.models import Role
from truant.actors import Actor
from truant.catalog.audit.recording import watching

RESPOND = "issues.change_issue"
"""The permission to triage, to retire and to open maintenance windows."""
IS_ADMIN = Q(is_superuser=True) | Q(groups__name=Role.ADMIN)
"""A filter for users. It may give one twice, since it joins their groups."""


def permission_to_respond() -> QuerySet[Permission]:
    app, codename = RESPOND.split(".")
    return Permission.objects.filter(content_type__app_label=app, codename=codename)


def create_roles(apps: Apps = installed, **kwargs: Any) -> None:
    """Runs after every `migrate`, so that admins gain the permissions of new models."""
    try:
        apps.get_model("auth", "Group")
    except LookupError:
        return  # Only some apps were migrated.
    # Django creates permissions app by app after `migrate`, and may not have reached them all yet.
    for config in installed.get_app_configs():
        create_permissions(config, verbosity=0, apps=apps)
    granted = {
        Role.VIEWER: Permission.objects.none(),
        Role.RESPONDER: permission_to_respond(),
        Role.ADMIN: Permission.objects.all(),
    }
    for name, permissions in granted.items():
        Group.objects.get_or_create(name=name)[0].permissions.add(*permissions)


def is_role(group: Group | None) -> bool:
    return group is not None and group.name in Role.values


def save_group(group: Group, permissions: Iterable[Permission], now: datetime, by: Actor) -> None:
    """For a group of an admin's own making, whose permissions can make its users responders."""
    with watching(group, _audited_values, now, by):
        group.save()
        group.permissions.set(permissions)


def _audited_values(group: Group) -> dict[str, Any] | None:
    stored = Group.objects.filter(pk=group.pk).first()
    codenames = stored and stored.permissions.values_list("codename", flat=True)
    return {"name": stored.name, "permissions": sorted(codenames or ())} if stored else None


def roles_in_words(user: User) -> list[str]:
    return ["superuser"] * user.is_superuser + sorted(group.name for group in user.groups.all())


def follow_membership(
    instance: User | Group, action: str, pk_set: set[int] | None, **kwargs: Any
) -> None:
    """Keep `is_staff` in step with the admin role whenever a group gains or loses members."""
    if not action.startswith("post_"):
        return
    if isinstance(instance, User):
        update_staff(User.objects.filter(pk=instance.pk))
        instance.refresh_from_db(fields=["is_staff"])
    else:
        update_staff(User.objects.all() if pk_set is None else User.objects.filter(pk__in=pk_set))


def update_staff(users: QuerySet[User]) -> None:
    """Mark exactly the admins and superusers as staff, which is whom Django's admin lets in."""
    admins = User.objects.filter(IS_ADMIN)
    users.filter(pk__in=admins).update(is_staff=True)
    users.exclude(pk__in=admins).update(is_staff=False)
