"""Which task may have a slug or a UUID, by which pings find it. `save_tasks` calls this."""

from collections.abc import Mapping, Sequence
from typing import Any

from django.db.models import Q
from django.db.models.functions import Lower

from truant.catalog.models import Task
from truant.db.bulk import among

# For more slugs and UUIDs than this, reading all that are stored is faster than searching.
_FEW_NAMES = 500


class PingNameTaken(Exception):
    """`task` cannot have the value of its `field`, which is "slug" or "uuid"."""

    def __init__(self, task: Task, field: str, holder: Task) -> None:
        super().__init__(f"the task {holder} in {holder.service} has this one.")
        self.task, self.field, self.holder = task, field, holder


def claim_ping_names(tasks: Sequence[Task]) -> Sequence[Task]:
    """Check that these tasks may have their new slugs and UUIDs. Raises PingNameTaken.

    A name can be taken from a retired task, or from one of `tasks` that is giving it up. Returns
    those previous holders, unsaved, with the name cleared.
    """
    claims: dict[tuple[Any, ...], Task] = {}
    for task in tasks:
        for name in _ping_names(task) if task.slug or task.uuid else ():
            if task.is_edited(name[0]) and (first := claims.setdefault(name, task)) is not task:
                raise PingNameTaken(task, name[0], first)
    being_saved, previous_holders = {task.pk: task for task in tasks}, []
    for holder in _holders(claims):
        edited = being_saved.get(holder.pk)
        for name in claims.keys() & _ping_names(holder):
            keeps_it = name in _ping_names(edited) if edited else not holder.retired_at
            if keeps_it and claims[name] is not edited:
                raise PingNameTaken(claims[name], name[0], holder)
            setattr(holder, name[0], "" if name[0] == "slug" else None)
        previous_holders.append(holder)
    return previous_holders


def _holders(claims: Mapping[tuple[Any, ...], Task]) -> list[Task]:
    """The stored tasks that have any of these names."""
    if not claims:
        return []
    if len(claims) > _FEW_NAMES:
        named = Task.objects.exclude(slug="", uuid=None)
    else:
        tasks = claims.values()
        slugs = {task.slug.lower() for task in tasks if task.slug}
        same_slug = Q(service__in={task.service_id for task in tasks}, lower_slug__in=slugs)
        same_uuid = Q(uuid__in={task.uuid for task in tasks if task.uuid})
        named = Task.objects.alias(lower_slug=Lower("slug")).filter(same_slug | same_uuid)
    rows = named.values_list("pk", "service_id", "slug", "uuid", named=True)
    ids = [row.pk for row in rows if any(name in claims for name in _ping_names(row))]
    return list(Task.objects.filter(among("pk", ids)).order_by("pk")) if ids else []


def _ping_names(task: Any) -> list[tuple[Any, ...]]:
    """Each is a field's name, followed by the values that must be unique together."""
    names = [("slug", task.service_id, task.slug.lower()), ("uuid", task.uuid)]
    return [name for name in names if name[-1]]
