"""Encrypts what may hold a secret, for keeping in the database or in a page."""

from base64 import urlsafe_b64encode
from typing import Any

from django.utils.crypto import salted_hmac


def seal(text: str, context: str) -> str:
    """Only someone who has both SECRET_KEY and `context` can read the result."""
    return _cipher(context).encrypt(text.encode(errors="surrogatepass")).decode()


def unseal(sealed: str, context: str) -> str | None:
    """None if it was not sealed with this context."""
    from cryptography.fernet import InvalidToken

    try:
        return _cipher(context).decrypt(sealed).decode(errors="surrogatepass")
    except (InvalidToken, ValueError):
        return None


def _cipher(context: str) -> Any:
    from cryptography.fernet import Fernet

    return Fernet(urlsafe_b64encode(salted_hmac("sealing", context, algorithm="sha256").digest()))
