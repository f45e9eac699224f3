"""The admin's front door. A team's admin gets in, but only to the pages that ask for them."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest
from django.shortcuts import redirect

from dashboard.server.gate import access_of
from truant.accounts.access import Access
from truant.accounts.models import Role

_WITHOUT_ROWS = {"index", "app_list", "jsi18n", "logout"}


def is_team_admin(request: HttpRequest) -> bool:
    return access_of(request).manages_teams


def admin_access(request: HttpRequest) -> Access:
    """Other staff are limited by Django's permissions, which are for all of a model's rows."""
    return access_of(request) if is_team_admin(request) else Access(Role.ADMIN)


def _is_open_to_teams(page: Any) -> bool:
    return bool(getattr(page, "team_admins_may", ()))


class TruantAdminSite(admin.AdminSite):
    index_title = "Settings and records"

    def has_permission(self, request: HttpRequest) -> bool:
        return super().has_permission(request) or is_team_admin(request)

    def admin_view(self, view: Callable[..., Any], cacheable: bool = False) -> Any:
        """A page's own extra view is closed to teams until it names its page as `model_admin`."""

        @wraps(view)
        def guarded(request: Any, *args: Any, **kwargs: Any) -> Any:
            match = request.resolver_match
            is_open = _is_open_to_teams(getattr(match.func, "model_admin", None))
            if is_team_admin(request) and not (is_open or match.url_name in _WITHOUT_ROWS):
                raise PermissionDenied
            return view(request, *args, **kwargs)

        return super().admin_view(guarded, cacheable)

    def app_index(self, request: HttpRequest, app_label: str, extra_context: Any = None) -> Any:
        """The menu is grouped by purpose, so a package has no page of its own."""
        return redirect("admin:index")

    def get_app_list(self, request: HttpRequest, app_label: str | None = None) -> Any:
        apps: Any = super().get_app_list(request, app_label)
        if is_team_admin(request):
            for app in apps:
                pages = ((one, self.get_model_admin(one["model"])) for one in app["models"])
                app["models"] = [one for one, page in pages if _is_open_to_teams(page)]
        return [app for app in apps if app["models"]]
