"""Report keys, which are shown once and stored hashed."""

import hashlib
import secrets

from catalog.models import ReportKey


def digest_of(secret: str) -> str:
    """Secrets are long and random, so a fast hash is enough."""
    return hashlib.sha256(secret.encode()).hexdigest()


def create_key(service: str, key: str | None = None) -> str:
    """New keys are 32 hex digits, which Sentry's clients also accept."""
    key = key or secrets.token_hex(16)
    ReportKey.objects.create(service=service, digest=digest_of(key), prefix=key[:4])
    return key
