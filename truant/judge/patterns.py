"""Names and patterns, in which `*` is the only wildcard."""

from collections import defaultdict

from truant.judge.facts import TaskKey


def matches(pattern: str, name: str) -> bool:
    """Whether the whole name fits a pattern in which `*` is the only wildcard."""
    if "*" not in pattern:
        return name == pattern
    head, *middle, tail = pattern.split("*")
    start, end = len(head), len(name) - len(tail)
    if start > end or not (name.startswith(head) and name.endswith(tail)):
        return False
    for piece in middle:
        if (found := name.find(piece, start, end)) < 0:
            return False
        start = found + len(piece)
    return True


def fits(pattern: str, name: str) -> bool:
    """As `matches`, for a field that may be left blank to take in every name."""
    return matches(pattern, name) if "*" in pattern else pattern in ("", name)


def covers(task: str, service: str, environment: str, key: TaskKey) -> bool:
    """Whether an override's scope takes in a task. A blank service or environment fits any."""
    in_place = service in ("", key.service) and environment in ("", key.environment)
    return in_place and matches(task, key.name)


class PatternIndex:
    """Wildcard patterns indexed by prefix and suffix, so a name is tested against only a few."""

    def __init__(self) -> None:
        self._lengths: set[tuple[int, int]] = set()
        self._by_ends: dict[tuple[str, str], list[tuple[str, str, int]]] = defaultdict(list)

    def add(self, pattern: str, position: int) -> None:
        head, *middle, tail = pattern.split("*")
        self._lengths.add((len(head), len(tail)))
        self._by_ends[head, tail].append((max(middle, key=len, default=""), pattern, position))

    def fitting(self, name: str) -> list[int]:
        """The positions of the patterns that fit, in no order."""
        size = len(name)
        return [
            position
            for head, tail in self._lengths
            for piece, pattern, position in self._by_ends.get(
                (name[:head], name[size - tail :]), ()
            )
            if piece in name and matches(pattern, name)
        ]
