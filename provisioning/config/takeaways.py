"""What tasks lose when one override wins them from another. Only one applies to each task."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from provisioning.config.caller import Caller
from provisioning.config.sections.registry import SECTIONS_BY_NAME
from truant.catalog.models import Override, Task
from truant.catalog.ownership import Owners
from truant.judge.facts import TaskKey
from truant.judge.policy import Policy
from truant.wording import counted, first_few

_SECTION = SECTIONS_BY_NAME["overrides"]
_MOST_NAMED = 3


@dataclass(frozen=True, slots=True)
class OverrideSnapshot:
    """All overrides as they stood at one moment."""

    rows: dict[int, Override]
    policy: Policy

    @classmethod
    def load(cls) -> "OverrideSnapshot":
        rows = {row.pk: row for row in _SECTION.rows()}
        policy = Policy({}, [row.rule for row in rows.values()], Owners.load().team_id_of)
        return cls(rows, policy)

    def winner(self, task: TaskKey) -> int | None:
        rule = self.policy.for_task(task).override
        return rule.id if rule else None

    def runner_up(self, task: TaskKey) -> int | None:
        rule = self.policy.runner_up(task)
        return rule.id if rule else None


def tasks_at_stake(
    before: OverrideSnapshot, after: OverrideSnapshot, caller: Caller
) -> list[TaskKey]:
    """Call it before a dry run is rolled back, which takes the file's new tasks away again."""
    if len(before.rows.keys() | after.rows.keys()) < 2:
        return []
    tasks = caller.managed(Task.objects.filter(retired_at=None)).order_by("name", "pk")
    names = tasks.values_list("service__name", "service__environment", "name", "is_queue")
    return list(map(TaskKey._make, names))


def takeaways(
    before: OverrideSnapshot, after: OverrideSnapshot, tasks: list[TaskKey]
) -> Iterator[str]:
    """A sentence for each override that has won tasks from another, and sets less than it did.

    A task that had no override counts as won from the one that would otherwise apply now.
    """
    won = defaultdict(list)
    for task in tasks:
        earlier, winner = before.winner(task), after.winner(task)
        if winner and winner != earlier and (loser := earlier or after.runner_up(task)):
            won[winner, loser].append(task.name)
    for (winner, loser), its_tasks in won.items():
        new, old = after.rows[winner], before.rows.get(loser) or after.rows[loser]
        if new.inherits and loser in after.rows:
            continue
        kept = _settings(new)
        if lost := [words for name, words in _settings(old).items() if name not in kept]:
            yield (
                f'The override "{_SECTION.label(new)}" wins {_listed(its_tasks)} from '
                f'"{_SECTION.label(old)}", and takes away: {"; ".join(lost)}. '
                "Only one override applies to a task, so repeat what should stay."
            )


def _settings(override: Override) -> dict[str, str]:
    """What it sets, in words, by key. A value that may come from a variable is left out."""
    unset, keys = _SECTION.values_of(Override()), _SECTION.keys
    return {
        name: name if keys[name].expands else f"{name} {keys[name].shown(value)}"
        for name, value in _SECTION.values_of(override).items()
        if name not in (*_SECTION.identity, "team", "inherits") and value != unset.get(name, ...)
    }


def _listed(names: list[str]) -> str:
    return f"{counted(len(names), 'task')} ({first_few(names, _MOST_NAMED)})"
