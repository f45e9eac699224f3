"""Which of the lists that schedulers have sent still stand. Times are Unix seconds.

Each running scheduler has a list of its own, so that two of them cannot remove each other's
entries. But an entry may be removed while its scheduler is stopped, so a new process must also take
the place of the old one. Host names cannot say which that is, as containers change theirs. So it is
decided by when each process was heard, and by what they list.
"""

from collections.abc import Hashable, Sequence, Set
from typing import NamedTuple

SILENCE = 150.0
"""A process that has missed two heartbeats, while another has not, has ended."""
LONGEST_OVERLAP = 600.0
"""In a rolling deployment, a process may outlive the start of its successor by this long."""


class Lister(NamedTuple):
    """One process of a scheduler, and the tasks that it lists."""

    scheduler: Hashable
    """What identifies its scheduler across restarts."""
    process: str
    first_heard: float
    last_heard: float
    has_stopped: bool
    tasks: Set[str]
    empty_is_meant: bool
    predecessor: str


def may_replace(old: Set[str], new: Set[str], empty_is_meant: bool) -> bool:
    """A list that loses several tasks at once and has none left is more likely a lost store."""
    return bool(new) or empty_is_meant or len(old) <= 1


def replaced_by(new: Lister, others: Sequence[Lister]) -> list[Lister]:
    """Those whose place `new` takes, the closest match first. All are of one service."""
    ended = [
        old
        for old in others
        if _has_ended(old, new) and may_replace(old.tasks, new.tasks, new.empty_is_meant)
    ]
    ended.sort(key=lambda old: (len(old.tasks & new.tasks), old.last_heard), reverse=True)
    if alike := [old for old in ended if old.tasks <= new.tasks or _is_redeployed_as(old, new)]:
        return alike
    # With little in common, it replaces one process at most, and none that it has run beside.
    earlier = [
        old for old in ended if old.scheduler == new.scheduler and old.last_heard <= new.first_heard
    ]
    return [old for old in earlier if new.predecessor in ("", old.process)][:1]


def _has_ended(old: Lister, new: Lister) -> bool:
    # A process that was killed cannot say so. Its successor need not wait out the silence if it
    # lists nothing new, because two schedulers side by side would then run every job twice.
    is_restart = old.last_heard <= new.first_heard and bool(new.tasks) and new.tasks <= old.tasks
    silence = new.last_heard - old.last_heard
    return silence > SILENCE or (silence > 0 and (old.has_stopped or is_restart))


def _is_redeployed_as(old: Lister, new: Lister) -> bool:
    is_alike = 2 * len(old.tasks & new.tasks) > min(len(old.tasks), len(new.tasks))
    is_later = new.first_heard > max(old.first_heard, old.last_heard - LONGEST_OVERLAP)
    return is_alike and is_later and old.scheduler == new.scheduler
