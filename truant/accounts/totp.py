"""Two-factor sign-in: codes from an authenticator app (TOTP), and recovery codes."""

import base64
import re
import secrets
from datetime import datetime, timedelta
from math import ceil

from django.contrib.auth.models import User
from django.db import transaction
from django.utils.crypto import constant_time_compare

from truant.accounts.models import Authenticator
from truant.accounts.sessions import end_sessions
from truant.accounts.users import recording_user
from truant.actors import Actor
from truant.catalog.keys import digest_of
from truant.wording import counted

RECOVERY_CODES = 10
_FAILURES_BEFORE_PAUSE = 5
_LONGEST_PAUSE_MINUTES = 60
_WRONG = "That code is wrong, or was used already."


class CodeRefused(Exception):
    pass


class TooManyCodes(CodeRefused):
    def __init__(self, wait: timedelta) -> None:
        minutes = ceil(wait / timedelta(minutes=1))
        super().__init__(
            f"Too many wrong codes. Wait {counted(minutes, 'minute')}, or give a recovery code."
        )


def has_totp(user: User) -> bool:
    return Authenticator.objects.filter(user=user).exists()


def new_secret() -> str:
    return base64.b32encode(secrets.token_bytes(20)).decode()


@transaction.atomic
def enable_totp(
    user: User, secret: str, code: str, now: datetime, by: Actor, session: str | None
) -> list[str]:
    """Returns the recovery codes, and ends the user's sessions other than `session`.

    Raises CodeRefused unless `code` shows that their app has the secret.
    """
    if (step := _step_of(_tidy(code), secret, now)) is None:
        raise CodeRefused("That code is wrong. Check that the phone's clock is right.")
    codes, digests = _new_recovery_codes()
    values = {"secret": secret, "last_step": step, "recovery_digests": digests}
    with recording_user(user, now, by):
        if not Authenticator.objects.get_or_create(user=user, defaults=values)[1]:
            raise CodeRefused("Two-factor sign-in is on already.")
    end_sessions(user, but=session)
    return codes


def disable_totp(user: User, now: datetime, by: Actor) -> bool:
    """Returns whether it was on."""
    with recording_user(user, now, by):
        return bool(Authenticator.objects.filter(user=user).delete()[0])


def renew_recovery_codes(user: User, now: datetime, by: Actor) -> list[str]:
    codes, digests = _new_recovery_codes()
    with recording_user(user, now, by):
        Authenticator.objects.filter(user=user).update(recovery_digests=digests)
    return codes


def use_code(user: User, code: str, now: datetime) -> None:
    """Spend a code from the app, or a recovery code. Raises CodeRefused.

    Call it outside a transaction, whose rollback would forget the failure.
    """
    with transaction.atomic():
        # The lock makes guesses that are sent together count one by one.
        authenticator = Authenticator.objects.select_for_update().filter(user=user).first()
        if authenticator is None:
            raise CodeRefused(_WRONG)
        is_accepted = _spend(authenticator, _tidy(code), now)
        authenticator.failures = 0 if is_accepted else authenticator.failures + 1
        authenticator.paused_until = _pause_after(authenticator.failures, now)
        authenticator.save()
    if authenticator.paused_until:
        raise TooManyCodes(authenticator.paused_until - now)
    if not is_accepted:
        raise CodeRefused(_WRONG)


def _spend(authenticator: Authenticator, code: str, now: datetime) -> bool:
    # Recovery codes are too long to guess, so they work during a pause. Someone who has only the
    # password then cannot keep the owner out.
    if (digest := digest_of(code)) in authenticator.recovery_digests:
        authenticator.recovery_digests.remove(digest)
        return True
    if authenticator.paused_until and now < authenticator.paused_until:
        raise TooManyCodes(authenticator.paused_until - now)
    step = _step_of(code, authenticator.secret, now)
    if step is None or step <= authenticator.last_step:
        return False
    authenticator.last_step = step
    return True


def _pause_after(failures: int, now: datetime) -> datetime | None:
    if failures < _FAILURES_BEFORE_PAUSE:
        return None
    minutes = min(2 ** (failures - _FAILURES_BEFORE_PAUSE), _LONGEST_PAUSE_MINUTES)
    return now + timedelta(minutes=minutes)


def _step_of(code: str, secret: str, now: datetime) -> int | None:
    """The time step that has this code. A phone's clock may be one step ahead or behind."""
    from pyotp import TOTP

    app = TOTP(secret)
    current = app.timecode(now)
    steps = (current + 1, current, current - 1)
    return next((one for one in steps if constant_time_compare(app.generate_otp(one), code)), None)


def _new_recovery_codes() -> tuple[list[str], list[str]]:
    """The codes to show, and the digests to store."""
    codes = ["-".join(re.findall(".{5}", secrets.token_hex(10))) for _ in range(RECOVERY_CODES)]
    return codes, [digest_of(_tidy(code)) for code in codes]


def _tidy(code: str) -> str:
    return re.sub(r"[\s-]", "", code).lower()
