"""The chain on a task's page: the tasks that it runs after and those that run after it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import datetime

from dashboard.views.tasks.figures import past_figures
from issues.freshness import scan_overdue
from issues.shown_health import shown_health
from truant.accounts.access import Access
from truant.accounts.dependencies import visible_references
from truant.catalog.dependencies.hints import doubtful_references
from truant.catalog.dependencies.links import Link, links_of, possible_dependants, upstream_ids
from truant.catalog.models import Task
from truant.catalog.references import reference_to
from truant.db.bulk import among

_STEPS_EACH_WAY = 4
_MOST_IN_A_STEP = 12


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    health: str = "unknown"
    state: str = ""
    """Its health or its problems, in words."""
    task: Task | None = None
    """None for one that the viewer may not see, or that does not exist."""
    after: str = ""
    """The tasks in the drawing that it runs after."""
    last_success: float | None = None


@dataclass(frozen=True, slots=True)
class Step:
    """Tasks that are equally far from the page's task. Each needs some of the earlier steps."""

    label: str
    nodes: list[Node]
    more: int = 0


@dataclass(frozen=True, slots=True)
class Chain:
    steps: list[Step]
    warnings: list[str]
    goes_further: bool


def chain_of(task: Task, access: Access, now: datetime) -> Chain | None:
    walk = _Walk(task, access)
    before, behind = walk.steps(walk.upstream_of), walk.steps(walk.downstream_of)
    if not (task.after or behind):
        return None
    own = visible_references(access, task.key, task.after)
    missing = [link.reference for link in walk.links.get(task.pk, ()) if not link.upstream_id]
    strangers = [Node(name, "problem", "Not found") for name in missing if name in own]
    if len(own) < len(task.after):
        strangers.append(Node("Outside your teams", state="Not shown"))
    nodes = _Nodes(task, walk, now)
    steps = [
        nodes.step("Runs after" if depth == 0 else "Before that", ids, strangers * (depth == 0))
        for depth, ids in enumerate(before or [[]] * bool(strangers))
    ][::-1]
    steps.append(nodes.step("This task", [task.pk], []))
    steps += [nodes.step("Later" if n else "Needed by", ids, []) for n, ids in enumerate(behind)]
    doubtful = [("This task", task.key, [name for name in missing if name in own])]
    warnings = doubtful_references(doubtful, access.visible(Task.objects.all()))
    return Chain(steps, warnings, walk.was_cut_short)


class _Walk:
    """Follows links from one task, and never into or through one that the viewer may not see."""

    def __init__(self, task: Task, access: Access) -> None:
        self._start, self._access = task.pk, access
        self.tasks = {task.pk: task}
        self.links: dict[int, list[Link]] = links_of([task.pk])
        self.was_cut_short = False

    def upstream_of(self, ids: Collection[int]) -> set[int]:
        return self._load({up for pk in ids for up in self.upstream_ids(pk)})

    def downstream_of(self, ids: Collection[int]) -> set[int]:
        found = self._load(possible_dependants(ids))
        return {pk for pk in found if not set(ids).isdisjoint(self.upstream_ids(pk))}

    def upstream_ids(self, pk: int) -> list[int]:
        return upstream_ids(self.links.get(pk, ()))

    def steps(self, onward: Callable[[Collection[int]], set[int]]) -> list[list[int]]:
        """The nearest first. A task that is reached twice is put at the greater distance."""
        distance: dict[int, int] = {}
        level = {self._start}
        for depth in range(_STEPS_EACH_WAY):
            level = onward(level) - {self._start}
            distance |= dict.fromkeys(level, depth)
        self.was_cut_short |= bool(onward(level) - distance.keys())
        ordered = sorted(distance, key=lambda pk: self.tasks[pk].key)
        steps = ([pk for pk in ordered if distance[pk] == n] for n in range(_STEPS_EACH_WAY))
        return [ids for ids in steps if ids]

    def _load(self, ids: set[int]) -> set[int]:
        if new := ids - self.tasks.keys():
            rows = self._access.visible(Task.objects.filter(among("pk", new)))
            found = rows.select_related("service").in_bulk()
            self.tasks |= found
            self.links |= links_of(found)
        return ids & self.tasks.keys()


class _Nodes:
    def __init__(self, task: Task, walk: _Walk, now: datetime) -> None:
        self._key, self._walk, self._is_stale = task.key, walk, scan_overdue(now) is not None
        self._figures = past_figures(walk.tasks, self._is_stale)

    def step(self, label: str, ids: list[int], others: list[Node]) -> Step:
        if len(ids) > _MOST_IN_A_STEP:
            ids = sorted(ids, key=lambda pk: not self._figures[pk].has_problem)
        nodes = [self._node(self._walk.tasks[pk]) for pk in ids[:_MOST_IN_A_STEP]]
        return Step(label, nodes + others, len(ids) - len(nodes))

    def _node(self, task: Task) -> Node:
        health, _ = shown_health(task.health, task.unknown_because, self._is_stale)
        figures = self._figures[task.pk]
        drawn = filter(None, map(self._walk.tasks.get, self._walk.upstream_ids(task.pk)))
        after = ", ".join(reference_to(one.key, self._key) for one in drawn)
        state = figures.health_words
        return Node(
            reference_to(task.key, self._key), health, state, task, after, figures.latest_success
        )
