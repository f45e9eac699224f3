"""Finding services and tasks by name, and creating the ones that are missing.

Reports, scans, config files and imports may all meet a new name at the same moment. So every
insert ignores conflicts, and is made in sorted order to keep two transactions from deadlocking.
"""

from collections.abc import Collection, Mapping

from truant.catalog.models import Service, Task
from truant.catalog.ownership import steady_owners
from truant.db.bulk import chunks
from truant.db.writes import create_missing_rows
from truant.judge.facts import ServiceKey, TaskKey

_NAMES_PER_QUERY = 500
SERVICE_PATHS = {
    "team": "service__team__name",
    "service": "service__name",
    "environment": "service__environment",
}
"""The lookup for each filter, from any row that has a `service`."""
_FILTER_PATHS = SERVICE_PATHS | {"task": "name"}


def ensure_services(keys: Collection[ServiceKey]) -> dict[ServiceKey, Service]:
    """Return the service for each key, creating those that do not exist."""
    found = find_services(keys)
    if missing := sorted(set(keys) - found.keys()):
        with steady_owners() as owners:
            rows = [
                Service(name=name, environment=environment, team=owners.team_of(name))
                for name, environment in missing
            ]
            Service.objects.bulk_create(rows, ignore_conflicts=True)
        found |= find_services(missing)
    return found


def ensure_tasks(keys: Collection[TaskKey]) -> dict[TaskKey, int]:
    """Return the id of the task for each key, creating the tasks and services that do not exist."""
    found = find_task_ids(keys)
    if missing := sorted(set(keys) - found.keys()):
        services = ensure_services({key.service_key for key in missing})
        rows = [
            Task(service_id=services[key.service_key].pk, name=key.name, is_queue=key.is_queue)
            for key in missing
        ]
        create_missing_rows(rows)
        found |= find_task_ids(missing)
    return found


def find_task_ids(keys: Collection[TaskKey]) -> dict[TaskKey, int]:
    """Return the id of the task for each key that has one."""
    found: dict[tuple[object, ...], int] = {}
    for part in chunks(sorted(keys), _NAMES_PER_QUERY):
        rows = Task.objects.filter(
            service__name__in={key.service for key in part}, name__in={key.name for key in part}
        ).values_list("service__name", "service__environment", "name", "is_queue", "pk")
        found |= {row[:4]: row[4] for row in rows}
    return {key: found[key] for key in keys if key in found}


def find_services(keys: Collection[ServiceKey]) -> dict[ServiceKey, Service]:
    parts = chunks(sorted({name for name, _ in keys}), _NAMES_PER_QUERY)
    found = {row.key: row for part in parts for row in Service.objects.filter(name__in=part)}
    return {key: found[key] for key in keys if key in found}


def task_lookups(filters: Mapping[str, object]) -> dict[str, object]:
    """For `filter()`, from any of `team`, `service`, `environment` and `task` that is not blank."""
    return {path: filters[name] for name, path in _FILTER_PATHS.items() if filters.get(name)}
