"""API tokens, which are shown once, stored hashed, and act as their user."""

import secrets
from contextlib import suppress
from datetime import datetime, timedelta

from django.conf import settings
from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX
from django.db import OperationalError, transaction
from django.db.models import Exists, OuterRef, Q, QuerySet

from truant.accounts.models import ApiToken, OutsideAccount
from truant.actors import Actor
from truant.catalog.audit.recording import record_added, stamp, watching
from truant.catalog.keys import digest_of

MARK = "truant_"
"""Begins every token, so that secret scanners and the log's formatter know one."""
# Recording every use would make each API read wait for the database's write lock.
_NOTE_USE_EVERY = timedelta(hours=1)


@transaction.atomic
def issue_token(token: ApiToken, now: datetime, by: Actor) -> str:
    """Give an unsaved token its secret, save it, and return the secret."""
    secret = MARK + secrets.token_hex(20)
    token.digest, token.prefix = digest_of(secret), secret[: len(MARK) + 4]
    token.save()
    record_added([token], now, by)
    return secret


def rename_token(token: ApiToken, name: str, now: datetime, by: Actor) -> None:
    stored = ApiToken.objects.filter(pk=token.pk)
    with watching(token, lambda _: stored.values("name").first(), now, by):
        stored.update(name=name)


def revoke_tokens(tokens: QuerySet[ApiToken], now: datetime, by: Actor) -> int:
    return stamp(tokens, "revoked_at", now, by)


def live_token(secret: str, now: datetime) -> ApiToken | None:
    """The token with this secret, if it still works. Records that it was used."""
    unexpired = Q(expires_at=None) | Q(expires_at__gt=now)
    live = ApiToken.objects.filter(unexpired, revoked_at=None, user__is_active=True)
    live = live.exclude(_awaits_a_sign_in(now))
    token = live.select_related("user").filter(digest=digest_of(secret.strip())).first()
    if token is None:
        return None
    if token.last_used_at is None or now - token.last_used_at > _NOTE_USE_EVERY:
        # The API must still answer reads when the database refuses writes, as on a full disk.
        with suppress(OperationalError):
            ApiToken.objects.filter(pk=token.pk).update(last_used_at=now)
    return token


def _awaits_a_sign_in(now: datetime) -> Q:
    """Tokens whose rights rest on a directory that has not vouched for their user for too long.

    No directory tells Truant that someone has left. All that shows is that they stop signing in.
    """
    accounts = OutsideAccount.objects.filter(user=OuterRef("user"))
    is_only_way_in = Q(user__password__startswith=UNUSABLE_PASSWORD_PREFIX)
    relied_on = accounts.filter(is_only_way_in | ~Q(groups=[]))
    recent = accounts.filter(confirmed_at__gt=now - settings.SSO_TOKEN_AGE)
    return Q(Exists(relied_on)) & ~Q(Exists(recent))
