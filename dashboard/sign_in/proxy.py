"""Signing in whoever a trusted proxy names in a header."""

from datetime import datetime, timedelta
from ipaddress import ip_address
from typing import Any

from django.conf import settings
from django.contrib import auth
from django.contrib.auth.middleware import AuthenticationMiddleware
from django.contrib.auth.models import AnonymousUser, User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.utils.functional import SimpleLazyObject

from dashboard.server.http.connections import PEER
from dashboard.sign_in.sessions import LAST_HEADER, note_header, sign_in_from_outside
from truant.accounts.models import OutsideAccount
from truant.accounts.outside import Identity, NameTaken, NotAdmitted, admit

# So that a change to a team's `sso_groups` reaches people who stay signed in.
_MAP_GROUPS_EVERY = timedelta(minutes=5)


def proxy_identity(request: HttpRequest) -> Identity | None:
    """Whom the proxy names, if the request came straight from it. Raises NotAdmitted."""
    # REMOTE_ADDR follows X-Forwarded-For, and Django reads X_User and X-User as one header, of
    # which a proxy replaces only the second. The server's own record has neither flaw.
    scope = request.META.get("asgi.scope", {})
    if not (settings.PROXY_USER_HEADER and scope.get(PEER) and _is_proxy(scope[PEER][0])):
        return None
    if not (subject := _header(scope, settings.PROXY_USER_HEADER)):
        return None
    groups = _header(scope, settings.PROXY_GROUPS_HEADER).split(settings.PROXY_GROUPS_SEPARATOR)
    return Identity(OutsideAccount.PROXY, subject, groups=sorted({*map(str.strip, groups)} - {""}))


def _is_proxy(peer: str) -> bool:
    address = ip_address(peer.partition("%")[0])
    address = getattr(address, "ipv4_mapped", None) or address
    return any(address in network for network in settings.PROXY_ADDRESSES)


def _header(scope: Any, name: str) -> str:
    values = [value for key, value in scope["headers"] if key == name.lower().encode()]
    if values[1:]:
        raise NotAdmitted(f"{name} came twice. The proxy must replace any that a browser sends.")
    try:
        return b"".join(values).decode().strip()
    except UnicodeDecodeError:
        raise NotAdmitted(f"{name} is not UTF-8 text.") from None


class SignInMiddleware(AuthenticationMiddleware):
    """Django's own, but the proxy's header decides whose session a request has."""

    def process_request(self, request: Any) -> None:
        super().process_request(request)
        # Lazily, because the health checks must answer without the database.
        request.user = SimpleLazyObject(lambda: _user_of_session(request))

    def process_view(self, request: HttpRequest, view: Any, *_: Any) -> HttpResponse | None:
        if not getattr(view, "login_required", True):
            return None
        try:
            follow_proxy(request, timezone.now())
        except NameTaken:
            return redirect("link-account")
        except NotAdmitted as refusal:
            return render(request, "accounts/refused.html", {"why": refusal}, status=403)
        return None


def _user_of_session(request: HttpRequest) -> User | AnonymousUser:
    """A session that the proxy began ends with its first request that names another, or nobody."""
    if last := request.session.get(LAST_HEADER):
        try:
            identity = proxy_identity(request)
        except NotAdmitted:
            identity = None
        if identity is None or identity.subject != last["subject"]:
            request.session.flush()
    return auth.get_user(request)


def follow_proxy(request: HttpRequest, now: datetime) -> None:
    """Sign in whom the proxy names, or update their roles. Raises NameTaken or NotAdmitted."""
    if (identity := proxy_identity(request)) is None:
        return
    last = request.user.is_authenticated and request.session.get(LAST_HEADER)
    due = (now - _MAP_GROUPS_EVERY).timestamp()
    if not last:
        sign_in_from_outside(request, identity, now)
    elif last["groups"] != identity.groups or last["at"] < due:
        request.user = admit(identity, now)
        note_header(request, identity, now)
