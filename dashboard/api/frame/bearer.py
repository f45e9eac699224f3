"""Requests that carry an API token."""

from django.http import HttpRequest, JsonResponse
from django.utils import timezone

from dashboard.server.gate import grant
from truant.accounts.access import Access
from truant.accounts.models import ApiToken
from truant.accounts.tokens import live_token


def bearer(request: HttpRequest) -> ApiToken | None:
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    return admit(request, secret) if scheme.lower() == "bearer" else None


def admit(request: HttpRequest, secret: str) -> ApiToken | None:
    """If the secret is a token that works, the request gets its rights in place of a session's."""
    if token := live_token(secret, timezone.now()):
        access = Access.of(token.user)
        grant(request, access.read_only() if token.read_only else access)
    return token


def unauthorized() -> JsonResponse:
    detail = (
        "Send an API token as `Authorization: Bearer TOKEN`. It must not be revoked or expired, "
        "and its user must be active and, with single sign-on, have signed in lately. "
        "`truant token create USERNAME` makes one."
    )
    return JsonResponse({"detail": detail}, status=401, headers={"WWW-Authenticate": "Bearer"})
