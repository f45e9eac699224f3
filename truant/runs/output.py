"""Tells whether the start of a job's stored output, error or message was cut off."""

from truant.runs.fields import MAX_TEXT
from truant.runs.masking import MASK

_LONGEST_USUAL_SECRET = 100
_MOST_HIDDEN_BY_MASKS = MAX_TEXT // 5


def reached_limit(stored: str) -> bool:
    """Whether the text filled the room that it has, so that only its end was kept.

    The client and the server both cut, and neither notes that it did, so the size must tell. The
    body of a ping is cut by bytes, and anything else by characters. Secrets are masked after the
    cut, which leaves the text somewhat shorter than the limit.
    """
    hidden = min(_LONGEST_USUAL_SECRET * stored.count(MASK), _MOST_HIDDEN_BY_MASKS)
    # U+FFFD takes three bytes, and usually stands for a single one that was not UTF-8.
    sent_bytes = len(stored.encode()) - 2 * stored.count("\ufffd")
    return len(stored) + hidden >= MAX_TEXT or abs(sent_bytes - MAX_TEXT) <= hidden
