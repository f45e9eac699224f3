"""What views share: who may configure, how a form is sent, and where it returns to."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib.auth.backends import ModelBackend
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect
from django.utils.http import url_has_allowed_host_and_scheme

from dashboard.server.gate import access_of
from dashboard.server.middleware import View
from truant.accounts.access import Subject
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


def submitted(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """Redirect anything but a POST, such as the GET that follows signing in again mid-action."""

    @wraps(view)
    def guarded(request: HttpRequest, **route: Any) -> HttpResponse:
        return view(request, **route) if request.method == "POST" else redirect("/")

    return guarded


def with_a_password(view: View) -> View:
    """Refuse a user who has none. One set here would outlast their removal from the directory."""

    @wraps(view)
    def guarded(request: Any) -> HttpResponse:
        if not request.user.has_usable_password():
            raise PermissionDenied
        return view(request)

    return guarded


def posted(request: HttpRequest) -> QueryDict | None:
    """The data for a form that one view both shows and receives."""
    return request.POST if request.method == "POST" else None


def is_saving(request: HttpRequest) -> bool:
    """False for a form's Preview button, which static/js/previewing.js presses too."""
    return request.method == "POST" and "preview" not in request.POST


def way_back(request: HttpRequest) -> str:
    """The page that the form was on."""
    return local_path(request.POST.get("next", ""))


def local_path(wanted: str) -> str:
    """The path if it stays on this site, or else the inbox's."""
    local = wanted.startswith("/") and url_has_allowed_host_and_scheme(wanted, None)
    return wanted if local else "/"
