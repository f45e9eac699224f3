"""A user's own account: their password and their API tokens."""

from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_safe

from dashboard.forms.accounts import NewPasswordForm
from dashboard.forms.tokens import TokenForm
from dashboard.server.gate import actor_of, open_to_every_user
from dashboard.views.accounts.password_needed import with_a_password
from dashboard.views.guards import posted, submitted
from truant.accounts.members import teams_in_words
from truant.accounts.models import ApiToken, Authenticator
from truant.accounts.roles import roles_in_words
from truant.accounts.tokens import revoke_tokens
from truant.accounts.users import change_password


@open_to_every_user
@never_cache
@require_safe
def account_page(request: Any) -> HttpResponse:
    return _page(request, TokenForm())


@open_to_every_user
@never_cache
@submitted
def new_token(request: Any) -> HttpResponse:
    """The secret is in this answer and nowhere else, not even in the session."""
    form = TokenForm(request.POST, instance=ApiToken(user=request.user))
    if not form.is_valid():
        return _page(request, form, status=400)
    return _page(request, TokenForm(), secret=form.issue(request, timezone.now()))


@open_to_every_user
@submitted
def revoke_token(request: Any, pk: int) -> HttpResponse:
    token = get_object_or_404(request.user.api_tokens, pk=pk)
    revoke_tokens(request.user.api_tokens.filter(pk=pk), timezone.now(), actor_of(request))
    messages.success(request, f"The token {token.prefix}… is revoked.")
    return redirect("account")


@open_to_every_user
@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
@with_a_password
def password_page(request: Any) -> HttpResponse:
    form = NewPasswordForm(request, posted(request))
    if not form.is_valid():
        return render(request, "accounts/password.html", {"form": form})
    change_password(
        request.user, form.cleaned_data["new_password1"], timezone.now(), actor_of(request)
    )
    update_session_auth_hash(request, request.user)
    messages.success(request, "Your password is changed, and your other browsers are signed out.")
    return redirect("account")


def _page(request: Any, form: TokenForm, status: int = 200, secret: str = "") -> HttpResponse:
    user = request.user
    context = {
        "roles": roles_in_words(user),
        "teams": teams_in_words(user),
        "authenticator": Authenticator.objects.filter(user=user).first(),
        "outside_accounts": list(user.outside_accounts.all()),
        "has_provider": bool(settings.OIDC_ISSUER),
        "token_age": settings.SSO_TOKEN_AGE.total_seconds(),
        "tokens": user.api_tokens.filter(revoked_at=None),
        "now": timezone.now(),
        "form": form,
        "secret": secret,
    }
    return render(request, "accounts/account.html", context, status=status)
