"""Keeps the pages about a password and a second factor from users who sign in without one."""

from functools import wraps
from typing import Any

from django.core.exceptions import PermissionDenied
from django.http import HttpResponse

from dashboard.server.middleware import View


def with_a_password(view: View) -> View:
    """Refuse a user who has none. One set here would outlast their removal from the directory."""

    @wraps(view)
    def guarded(request: Any) -> HttpResponse:
        if not request.user.has_usable_password():
            raise PermissionDenied
        return view(request)

    return guarded
