"""Report keys, which are shown once and stored hashed."""

import hashlib
import secrets
from datetime import datetime

from django.db import transaction
from django.db.models import QuerySet

from truant.actors import Actor
from truant.catalog.audit.recording import record_added, stamp, values_of, watching
from truant.catalog.models import KeyAccess, ReportKey, Team
from truant.catalog.ownership import Owners, steady_owners


def digest_of(secret: str) -> str:
    """Secrets are long and random, so a fast hash is enough."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def create_key(
    service: str, now: datetime, by: Actor, key: str | None = None, team: Team | None = None
) -> str:
    return issue_key(ReportKey(service=service, team=team), now, by, key)


def check_key(row: ReportKey, owners: Owners) -> None:
    """Raises ValidationError."""
    if row.team:
        owners.require_owner(row.team, row.service)


@transaction.atomic
def issue_key(row: ReportKey, now: datetime, by: Actor, secret: str | None = None) -> str:
    """Save a new key and return its secret: by default 32 hex digits, as Sentry's SDKs expect."""
    secret = secret or secrets.token_hex(16)
    row.digest, row.prefix = digest_of(secret), secret[:4]
    with steady_owners() as owners:
        check_key(row, owners)
        row.save()
    record_added([row], now, by)
    return secret


@transaction.atomic
def move_key(row: ReportKey, team: Team | None, now: datetime, by: Actor) -> None:
    """Give a key to the team that owns its service, or to the instance. Raises ValidationError."""
    with steady_owners() as owners, watching(row, values_of, now, by):
        row.team, row.is_suspended = team, False
        check_key(row, owners)
        row.save(update_fields=["team", "is_suspended"])


def working_keys() -> QuerySet[ReportKey]:
    """`_LIVE_KEYS` in `runs/ingest/storing.py` asks the same in plain SQL."""
    return ReportKey.objects.filter(revoked_at=None, is_suspended=False)


def service_of(digest: str) -> str | None:
    """The service name that a key reports for, if it works and may report."""
    keys = working_keys().filter(digest=digest).exclude(access=KeyAccess.READ)
    return keys.values_list("service", flat=True).first()


def reads_as_id(given: str) -> bool:
    """Whether a command was given a row's id, and not its secret, which is longer."""
    return given.isascii() and given.isdecimal() and len(given) < 10


def find_key(given: str) -> ReportKey | None:
    """Find a key from its secret, or from its id."""
    found = ReportKey.objects.filter(digest=digest_of(given)).first()
    if found is None and reads_as_id(given):
        return ReportKey.objects.filter(pk=int(given)).first()
    return found


def revoke_keys(keys: QuerySet[ReportKey], now: datetime, by: Actor) -> int:
    """Returns how many of them still worked."""
    return stamp(keys, "revoked_at", now, by)
