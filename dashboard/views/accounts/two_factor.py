"""Turning one's own two-factor sign-in on and off, and renewing its recovery codes."""

from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods

from dashboard.forms.accounts import ChangeTwoFactorForm, TwoFactorForm
from dashboard.server.gate import actor_of, open_to_every_user
from dashboard.views.accounts.password_needed import with_a_password
from dashboard.views.guards import posted
from truant.accounts import totp

_NEW_SECRET = "new_totp_secret"


@open_to_every_user
@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
@with_a_password
def two_factor_page(request: Any) -> HttpResponse:
    return _change(request) if totp.has_totp(request.user) else _set_up(request)


def _set_up(request: Any) -> HttpResponse:
    session = request.session
    secret = session.setdefault(_NEW_SECRET, totp.new_secret())
    form = TwoFactorForm(request, posted(request))
    if form.is_valid():
        code, now = form.cleaned_data["code"], timezone.now()
        try:
            codes = totp.enable_totp(
                request.user, secret, code, now, actor_of(request), session.session_key
            )
        except totp.CodeRefused as refusal:
            form.add_error("code", str(refusal))
        else:
            del session[_NEW_SECRET]
            return render(request, "accounts/recovery_codes.html", {"codes": codes})
    context = {"form": form, "secret": secret, "picture": _qr_code(request.user.username, secret)}
    return render(request, "accounts/two_factor_off.html", context)


def _change(request: Any) -> HttpResponse:
    action = request.POST.get("action")
    form = ChangeTwoFactorForm(request, request.POST if action in ("renew", "off") else None)
    if not form.is_valid():
        return render(request, "accounts/two_factor_on.html", {"form": form})
    if action == "renew":
        codes = totp.renew_recovery_codes(request.user, timezone.now(), actor_of(request))
        return render(request, "accounts/recovery_codes.html", {"codes": codes})
    totp.disable_totp(request.user, timezone.now(), actor_of(request))
    messages.success(request, "Two-factor sign-in is off.")
    return redirect("account")


def _qr_code(username: str, secret: str) -> str:
    """A data URL, so that the secret is in no other request."""
    import segno
    from pyotp import TOTP

    label = f"{username} at {urlsplit(settings.SITE_URL).hostname}"
    address = TOTP(secret).provisioning_uri(label, issuer_name="Truant")
    return segno.make(address).svg_data_uri(scale=4, light="white")
