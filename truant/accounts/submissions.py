"""The record of which forms have been sent, so that one which is sent again does not act again."""

import time
from datetime import datetime, timedelta

from django.conf import settings

from truant.accounts.models import Submission

REPEAT_ANSWER_FOR = timedelta(seconds=30)
"""Later, a reload must not show a secret to whoever has come to the browser."""
_LONGEST_WAIT = 20
"""Seconds for which a copy waits for the first to be answered."""
_LOOK_EVERY = 0.05


def claim(digest: str, now: datetime, *, only_if_known: bool = False) -> Submission | bool:
    """True if this copy may act. Its caller must then call `keep_answer` or `release`.

    Otherwise it returns the first copy's row, which has no answer if that copy never finished.
    With `only_if_known`, a form that has not been seen is not recorded, and the result is False.
    """
    started = time.monotonic()
    while True:
        if only_if_known:
            if (row := Submission.objects.filter(pk=digest).first()) is None:
                return False
        else:
            row, is_first = Submission.objects.get_or_create(
                pk=digest, defaults={"received_at": now}
            )
            if is_first:
                return True
        age = max(0, (now - row.received_at).total_seconds()) + time.monotonic() - started
        if row.answered_at or age > _LONGEST_WAIT:
            return row
        time.sleep(_LOOK_EVERY)


def keep_answer(digest: str, answer: str, location: str, now: datetime) -> None:
    Submission.objects.filter(pk=digest).update(answer=answer, location=location, answered_at=now)


def release(digest: str) -> None:
    """The form did not act, so it may be sent again."""
    Submission.objects.filter(pk=digest).delete()


def wipe_old_answers(now: datetime) -> None:
    """An answer may hold a secret, so it is not kept once no copy can be given it."""
    old = Submission.objects.filter(answered_at__lt=now - REPEAT_ANSWER_FOR).exclude(answer="")
    # Looking first spares an idle server a write.
    if old.exists():
        old.update(answer="")


def prune_submissions(now: datetime) -> None:
    """A form can be sent again only in the same session, so it is kept as long as one lasts."""
    oldest = now - timedelta(seconds=settings.SESSION_COOKIE_AGE)
    Submission.objects.filter(received_at__lt=oldest).delete()
