"""Picks the few lines of a job's error and output that a message shows, as plain text.

They are masked again here, because older versions stored them as they came.
"""

import re
from itertools import islice

from notifications.channels.message import last_lines, one_line, without_middle
from truant.runs.evidence.streaks import ERROR_SHOWN
from truant.runs.masking import mask_passwords
from truant.runs.queries.causes import OUTPUT_READ
from truant.terminal import as_seen

MOST_LINES = 10
LONGEST = 1000
_LONGEST_LINE = 400
_ERROR_LINES_AT_EACH_END = 3
_FIRST_WORD = re.compile(r"\S*+\s(?=\s*+\S)")


def end_of_output(output: str) -> str:
    if len(output) >= OUTPUT_READ and (word := _FIRST_WORD.match(output)):
        # Reading began in mid-word, perhaps in a password whose name was left behind.
        output = output[word.end() :]
    lines = islice(filter(None, map(as_seen, reversed(output.split("\n")))), MOST_LINES)
    return last_lines(_for_reading([*lines][::-1]), LONGEST)


def gist_of_error(error: str) -> str:
    """A stack trace may have its point at either end, so a long error loses its middle."""
    lines, kept = [*filter(None, map(as_seen, error.split("\n")))], _ERROR_LINES_AT_EACH_END
    if len(lines) > 2 * kept + 1:
        lines[kept:-kept] = ["…"]
    return _for_reading(lines, min(_LONGEST_LINE, LONGEST // max(1, len(lines))))


def masked_start_of_error(stored: str) -> str:
    """For an issue's `details`, which hold only the start of an error."""
    if len(stored) < ERROR_SHOWN:
        return mask_passwords(stored)
    # The cut may have taken away the "@" by which the password in a URL is known.
    return mask_passwords(f"{stored}@").removesuffix("@")


def _for_reading(lines: list[str], longest: int = _LONGEST_LINE) -> str:
    if not lines:
        return ""
    masked = mask_passwords("\n".join(lines)).replace("\t", "  ").split("\n")
    return "\n".join(one_line(without_middle(line, longest)) for line in masked)
