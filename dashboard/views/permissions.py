"""Who may change settings from the pages: an admin, or a user with one permission of an admin."""

from django.contrib.auth.backends import ModelBackend
from django.http import HttpRequest

from dashboard.server.gate import access_of
from truant.accounts.access import Access, Subject
from truant.accounts.models import Role

ADD_KEY = "catalog.add_reportkey"
ADD_TASK = "catalog.add_task"
CHANGE_TASK = "catalog.change_task"
CHANGE_OVERRIDE = "catalog.change_override"


def may_configure(request: HttpRequest, permission: str, subject: Subject) -> bool:
    """Whether the user is an admin over `subject`, or was given this one permission of an admin."""
    access = access_of(request)
    if access.may(Role.ADMIN, subject):
        return True
    # Only a stored permission counts: one that comes from a team's role is not instance-wide.
    return access.sees_everything and ModelBackend().has_perm(request.user, permission)


def may_configure_somewhere(request: HttpRequest, permission: str) -> bool:
    """Whether `may_configure` holds for any subject: for showing a button or an empty form."""
    return access_of(request).may_somewhere(Role.ADMIN) or may_configure(request, permission, None)


def configuring_access(request: HttpRequest, permission: str) -> Access:
    """The rights to check a change by. An instance-wide permission counts as an admin's role."""
    return Access(Role.ADMIN) if may_configure(request, permission, None) else access_of(request)
