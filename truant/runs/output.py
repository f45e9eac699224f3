"""Reading what a job wrote: as a terminal would have shown it, and whether its start is lost."""

import re

from truant.runs.fields import MAX_TEXT
from truant.runs.masking import MASK

# Moves the cursor to the start of the line, as a carriage return does.
_TO_FIRST_COLUMN = re.compile(r"\x1b\[[01]?G")
# A terminal's control sequences: colours and cursor moves, titles and links, and short ones.
_TERMINAL_CODE = re.compile(r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]?|\][^\x07\x1b\n]*+\x07?|[ -/]*+[0-~]?)")
_CONTROLS_BUT_TAB = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f]+")
_LONGEST_USUAL_SECRET = 100
_MOST_HIDDEN_BY_MASKS = MAX_TEXT // 5


def as_seen(text: str) -> str:
    """Without colours or other controls. A line that was redrawn has its last form."""
    return "\n".join(map(_line_as_seen, text.split("\n"))).rstrip("\n")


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


def _line_as_seen(line: str) -> str:
    plain = _TERMINAL_CODE.sub("", _TO_FIRST_COLUMN.sub("\r", line))
    last_form = plain.rstrip().rpartition("\r")[2]
    return _CONTROLS_BUT_TAB.sub(" ", _after_backspaces(last_form))


def _after_backspaces(line: str) -> str:
    """A backspace moves the cursor left, and what follows overwrites what stood there."""
    cells: list[str] = []
    cursor = 0
    for piece in line.split("\b"):
        cursor = max(0, cursor - 1)
        cells[cursor : cursor + len(piece)] = piece
        cursor += len(piece)
    return "".join(cells)
