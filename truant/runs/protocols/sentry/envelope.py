"""An envelope: a header line, then for each item a header line and a payload."""

import json
from collections.abc import Iterator

from truant.runs.events import Refusal
from truant.runs.protocols.objects import Object

MAX_ITEMS = 100


def items(body: bytes) -> Iterator[tuple[str, bytes]]:
    """The type and the payload of each item in the envelope."""
    body = body.lstrip()
    if not body:
        raise Refusal("The envelope is empty.")
    end = _end_of_line(body, 0)
    json_object(body[:end], "The envelope's header")
    last = len(body.rstrip())
    for position in range(MAX_ITEMS + 1):
        if (start := end + 1) >= last:
            return
        end = _end_of_line(body, start)
        header = json_object(body[start:end], f"The header of item {position}")
        kind, length, start = header.get("type"), header.get("length"), end + 1
        if not isinstance(kind, str):
            raise Refusal(f"The header of item {position} has no type.", "type")
        if length is None:
            end = _end_of_line(body, start)
            yield kind, body[start:end]
            continue
        if type(length) is not int or not 0 <= length <= max(0, len(body) - start):
            raise Refusal(f"Item {position} is not as long as its length says.", "length")
        end = _end_of_line(body, start + length)
        if body[start + length : end].strip():
            raise Refusal(f"Item {position} is longer than its length says.", "length")
        yield kind, body[start : start + length]
    raise Refusal(f"An envelope has at most {MAX_ITEMS} items.", status=413)


def json_object(text: bytes, what: str) -> Object:
    try:
        value = json.loads(text)
    except ValueError as error:
        raise Refusal(f"{what} is not JSON: {error}.") from None
    if not isinstance(value, dict):
        raise Refusal(f"{what} must be a JSON object.")
    return value


def _end_of_line(body: bytes, start: int) -> int:
    end = body.find(b"\n", start)
    return len(body) if end < 0 else end
