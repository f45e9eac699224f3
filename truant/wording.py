"""Counts, short lists and suggestions, as messages, pages and commands word them."""

from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches
from typing import TypeVar

T = TypeVar("T")


def counted(count: int, noun: str) -> str:
    """Such as "1 task" or "1,200 tasks"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def first_few(items: Sequence[T], most: int, name: Callable[[T], str] = str) -> str:
    """Such as "backup, export and 12 more". It names no more than `most`."""
    more = len(items) - most
    return ", ".join(map(name, items[:most])) + (f" and {more:,} more" if more > 0 else "")


def joined_with_and(parts: Sequence[str]) -> str:
    """Such as "a, b and c"."""
    return f"{', '.join(parts[:-1])} and {parts[-1]}" if len(parts) > 1 else "".join(parts)


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A space and a sentence that offers the nearest known name. Blank if none is near."""
    return "".join(f' Did you mean "{near}"?' for near in get_close_matches(name, known, 1))
