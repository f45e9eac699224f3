"""Turns what a job wrote for a terminal into the plain text that the terminal showed."""

import re

# Moves the cursor to the start of the line, as a carriage return does.
_TO_FIRST_COLUMN = re.compile(r"\x1b\[[01]?G")
# A terminal's control sequences: colours and cursor moves, titles and links, and short ones.
_TERMINAL_CODE = re.compile(r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]?|\][^\x07\x1b\n]*+\x07?|[ -/]*+[0-~]?)")
_CONTROLS_BUT_TAB = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f]+")


def as_seen(text: str) -> str:
    """Without colours or other controls. A line that was redrawn has its last form."""
    return "\n".join(map(_line_as_seen, text.split("\n"))).rstrip("\n")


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
