"""The answer to a form whose CSRF token does not work."""

from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.csrf import csrf_failure

from dashboard.views.guards import local_path


def outdated_form(request: HttpRequest, reason: str = "") -> HttpResponse:
    """Signing in replaces the token, so a double click or a second tab sends the old one."""
    if request.path == settings.LOGIN_URL and request.user.is_authenticated:
        messages.info(request, f"You are already signed in as {request.user.get_username()}.")
        return redirect(local_path(request.POST.get("next") or request.GET.get("next", "")))
    return csrf_failure(request, reason)
