"""Checking and storing what tasks say that they run after. `save_tasks` calls this."""

from collections.abc import Callable, Collection, Sequence
from graphlib import CycleError, TopologicalSorter

from truant.catalog.models import MAX_TASK_NAME, Dependency, Task
from truant.catalog.references import meanings, reference_to
from truant.catalog.registry import find_task_ids
from truant.db.bulk import among
from truant.db.locks import lock_until_commit
from truant.db.writes import insert_rows
from truant.judge.facts import TaskKey


class DependencyCycle(Exception):
    """`task` cannot have its `after`. It is first in `cycle`, where each runs after the next."""

    def __init__(self, task: Task, cycle: list[TaskKey]) -> None:
        self.task, self.cycle = task, cycle
        super().__init__(self.in_words(lambda key: True))

    def in_words(self, may_name: Callable[[TaskKey], bool]) -> str:
        first = self.cycle[0]
        names: list[str] = []
        for key in [*self.cycle, first]:
            name = reference_to(key, first) if may_name(key) else "…"
            names += [] if name == "…" and names[-1:] == [name] else [name]
        return f"this would make a cycle: {' after '.join(names)}."


def with_new_references(tasks: Sequence[Task]) -> list[Task]:
    return [task for task in tasks if task.after != task.stored.get("after", [])]


def refuse_cycles(tasks: Sequence[Task]) -> None:
    """Raises DependencyCycle if saving these would make one, with whatever else is stored."""
    if not (edited := {task.key: task for task in with_new_references(tasks) if task.after}):
        return
    lock_until_commit("dependencies")
    stored = Task.objects.filter(pk__in=Dependency.objects.values("task")).order_by("pk")
    rows = stored.values_list("service__name", "service__environment", "name", "after")
    after = {TaskKey(*row[:3]): row[3] for row in rows}
    after |= {task.key: task.after for task in tasks if task.after or task.stored.get("after")}
    named = {one for key in after for reference in after[key] for one in meanings(reference, key)}
    known = {*find_task_ids(named), *(task.key for task in tasks)}
    graph = {
        key: [found for reference in references if (found := resolve(reference, key, known))]
        for key, references in after.items()
    }
    while cycle := _find_cycle(graph):
        for start, key in enumerate(cycle):
            if key in edited:
                raise DependencyCycle(edited[key], cycle[start:] + cycle[:start])
        # Deleting a task can give a reference a new meaning, and so close a cycle. This edit is
        # not to blame for that one.
        del graph[cycle[0]]


def resolve(reference: str, task: TaskKey, known: Collection[TaskKey]) -> TaskKey | None:
    return next((key for key in meanings(reference, task) if key in known), None)


def _find_cycle(graph: dict[TaskKey, list[TaskKey]]) -> list[TaskKey]:
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        # It lists each task before the one that runs after it, and the first again at the end.
        return error.args[1][:0:-1]
    return []


def index_references(tasks: Sequence[Task]) -> None:
    """Replace the `Dependency` rows of these saved tasks."""
    if tasks:
        Dependency.objects.filter(among("task", [task.pk for task in tasks])).delete()
        # A name that is too long for any task is cut, to fit in the index, and still matches none.
        rows = [
            (task.pk, reference, key.service, key.environment, key.name[: MAX_TASK_NAME + 1])
            for task in tasks
            for reference in task.after
            for key in meanings(reference, task.key)
        ]
        insert_rows(Dependency, ["task_id", "reference", "service", "environment", "name"], rows)
