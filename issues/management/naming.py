"""Finding the services and tasks that a command names."""

from collections.abc import Mapping
from typing import Any, TypeVar

from django.core.management import CommandError, CommandParser
from django.db.models import QuerySet

from truant.catalog.models import Service, Task
from truant.console import printable
from truant.wording import did_you_mean

Row = TypeVar("Row", Service, Task)


def named(rows: QuerySet[Row], column: str, name: str, noun: str) -> QuerySet[Row]:
    """The rows with this name, or an error that suggests the nearest."""
    known = set(rows.values_list(column, flat=True))
    if name not in known:
        near = did_you_mean(name, known)
        raise CommandError(printable(f'There is no {noun} "{name}".{near}'))
    return rows.filter(**{column: name})


def services_named(name: str | None, environment: str | None) -> QuerySet[Service]:
    """None matches every service. A blank, as from an unset shell variable, is an error."""
    services = Service.objects.all()
    if name is not None:
        services = named(services, "name", name, "service")
    if environment is not None:
        services = named(services, "environment", environment, "environment")
    return services


def add_task_arguments(parser: CommandParser) -> None:
    parser.add_argument("task", metavar="TASK")
    parser.add_argument("--service", metavar="NAME", help="if several services have the task")
    parser.add_argument("--environment", metavar="NAME", help="likewise")


def one_task(options: Mapping[str, Any]) -> Task:
    """The task that those arguments name, in preference to a queue of the same name."""
    services = services_named(options["service"], options["environment"])
    tasks = named(Task.objects.filter(service__in=services), "name", options["task"], "task")
    found = list(tasks.select_related("service").order_by("is_queue"))
    places = sorted({printable(task.service) for task in found})
    if len(places) > 1:
        raise CommandError(
            f"That task is in {len(places)} services: {', '.join(places[:10])}. "
            "Choose one with --service and --environment."
        )
    return found[0]
