"""The client's private folder on disk, which holds the spool and the locks."""

from __future__ import annotations

import os
from _blake2 import blake2s  # hashlib would load OpenSSL

from truant_client.settings import Settings


def digest(*parts: str, size: int = 8) -> str:
    return blake2s("\0".join(parts).encode(errors="surrogatepass"), digest_size=size).hexdigest()


def folder(settings: Settings) -> str:
    """The folder for this key, so that one service's reports never go out as another's."""
    name = digest(settings.key)
    if settings.state_dir:
        return _made(os.path.join(settings.state_dir, name))
    home = os.path.expanduser("~")
    if _is_ours(home):
        try:
            return _made(f"{home}/.local/state/truant/{name}")
        except OSError:
            pass
    # Service accounts often have no home that they can write to.
    path = _made(f"/var/tmp/truant-{os.geteuid()}-{name}")
    if os.path.islink(path) or not _is_ours(path):
        raise PermissionError(f"{path} belongs to another user")
    return path


def lock(path: str) -> int | None:
    """Take a lock that no child inherits, until its descriptor closes. None if another has it."""
    import fcntl

    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        os.close(descriptor)
        return None
    return descriptor


def _made(path: str) -> str:
    os.makedirs(path, mode=0o700, exist_ok=True)
    if not os.access(path, os.W_OK):
        raise PermissionError(f"{path} is not writable")
    return path


def _is_ours(path: str) -> bool:
    return os.path.isdir(path) and os.stat(path).st_uid == os.geteuid()
