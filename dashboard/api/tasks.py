"""Tasks: their settings, what the last pass saw of them, and retiring them."""

from datetime import datetime
from typing import Annotated, Any

from django.conf import settings
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from ninja import Query, Router
from ninja.errors import HttpError

from dashboard.api.entries.resource import Resource
from dashboard.api.entries.routes import add_create, add_update_and_delete
from dashboard.api.frame.answers import Page, encoded, page
from dashboard.api.frame.auth import ResponderToken
from dashboard.api.frame.paging import ServiceListing
from dashboard.api.frame.rows import find
from dashboard.api.frame.values import Name, Shape, Text
from dashboard.server.gate import access_of, actor_of
from issues.freshness import scan_overdue
from issues.retirement import retire_tasks
from issues.shown_health import shown_health, stored_as
from provisioning.config.sections.registry import SECTIONS_BY_NAME
from scanner.lanes.forgetting import CannotForget, NoSuchLane, forget_lanes
from scanner.lanes.shown import LaneShape, lanes_of
from scanner.levels import NothingToAccept, accept_level
from truant.accounts.access import Access
from truant.accounts.dependencies import visible_references
from truant.accounts.models import Role
from truant.catalog.configuration import claim_in_force
from truant.catalog.models import TASK_SEARCH_FIELDS, Health, Task
from truant.catalog.operations import unretire_tasks
from truant.catalog.registry import SERVICE_PATHS
from truant.catalog.tags import tagged
from truant.db.search import holding_words
from truant.judge.facts import TaskKey
from truant.judge.lanes import LaneKind
from truant.runs.queries.latest import LATEST_RUN
from truant.shapes import JsonShape

router = Router(tags=["tasks"])
_PATHS = SERVICE_PATHS | {"name": "name"}


class TaskShape(JsonShape):
    id: int
    service: Annotated[str, "service__name"]
    environment: Annotated[str, "service__environment"]
    team: Annotated[str | None, "service__team__name"]
    """The team that owns its service."""
    name: str
    tags: list[str]
    description: str | None
    is_queue: bool
    health: Health
    unknown_because: str | None
    schedule: str | None
    every: float | None
    """Seconds."""
    timezone: str
    dialect: str
    last_start: Annotated[datetime | None, "latest_start"]
    last_success: Annotated[datetime | None, "latest_success"]
    lanes: list[LaneShape]
    """The hosts, partitions and schedules that are judged apart."""
    url: str


class GoneLane(Shape):
    name: Text
    kind: LaneKind | None = None
    """Needed only if two lanes share the name."""


class TaskListing(ServiceListing):
    name: Name = ""
    health: Health | None = None
    tag: Name = ""
    q: Name = ""
    """Words that must all occur in its name, service, tags or description."""


class TaskResource(Resource):
    def find(self, request: HttpRequest, pk: int) -> Task:
        task = find(request, Task.objects.select_related("service"), pk, Role.ADMIN)
        if task.is_queue:
            raise HttpError(422, f"{task} is a queue, which has no settings. It can be retired.")
        return task

    def dump_for(self, access: Access, row: Any) -> dict[str, Any]:
        return _row(self.section.rows().filter(pk=row.pk), access)


TASKS = TaskResource(
    SECTIONS_BY_NAME["tasks"],
    "task",
    {"service": "billing", "name": "export", "schedule": "0 2 * * *", "timezone": "Europe/Berlin"},
    {"description": "Sends yesterday's invoices to the warehouse"},
    base=TaskShape,
    deleting="Retires it. It stays listed, with its history, and its next report brings it back.",
    kept_keys=("environment", "slug"),
)
_Answer: Any = TASKS.answer


@router.get("", response=Page[_Answer])
def list_tasks(request: HttpRequest, query: Query[TaskListing]) -> HttpResponse:
    """In order of id. While the scan is overdue, every task that is being judged is `unknown`."""
    stale = scan_overdue(timezone.now()) is not None
    tasks = access_of(request).visible(Task.objects.filter(**query.lookups(_PATHS))).order_by("id")
    tasks = tasks.filter(tagged(query.tag), holding_words(query.q, TASK_SEARCH_FIELDS))
    if query.health:
        tasks = tasks.filter(health__in=stored_as(query.health, stale))
    return page(_rows(tasks[query.window], stale, access_of(request)), tasks.count())


@router.get("/{int:id}", response=_Answer)
def get_task(request: HttpRequest, id: int) -> HttpResponse:
    return encoded(_row(_one(request, id), access_of(request)))


add_create(router, TASKS)
add_update_and_delete(router, TASKS)


@router.post("/{int:id}/retire", response=_Answer, auth=ResponderToken())
def retire_task(request: HttpRequest, id: int) -> HttpResponse:
    """Stops judging it, and resolves its issues quietly. Its next report brings it back."""
    retire_tasks(_one(request, id, Role.RESPONDER), timezone.now(), actor_of(request))
    return get_task(request, id)


@router.post("/{int:id}/unretire", response=_Answer, auth=ResponderToken())
def unretire_task(request: HttpRequest, id: int) -> HttpResponse:
    """Judges it again from its next due time, with none of its old problems."""
    unretire_tasks(_one(request, id, Role.RESPONDER), timezone.now(), actor_of(request))
    return get_task(request, id)


@router.post("/{int:id}/lanes/forget", response=_Answer, auth=ResponderToken())
def forget_lane(request: HttpRequest, id: int, body: GoneLane) -> HttpResponse:
    """Stops expecting a lane that is gone for good. It is learned again if it comes back."""
    task = find(request, Task.objects.all(), id, Role.RESPONDER)
    try:
        forget_lanes(task, [(body.kind, body.name)], timezone.now(), actor_of(request))
    except CannotForget as refusal:
        raise HttpError(404 if isinstance(refusal, NoSuchLane) else 422, str(refusal)) from refusal
    return get_task(request, id)


@router.post("/{int:id}/accept", response=_Answer, auth=ResponderToken())
def accept_new_level(request: HttpRequest, id: int) -> HttpResponse:
    """Takes the values that its `unusual` issue is about to be usual from now on."""
    task = find(request, Task.objects.all(), id, Role.RESPONDER)
    try:
        accept_level(task, timezone.now(), actor_of(request))
    except NothingToAccept as refusal:
        raise HttpError(422, str(refusal)) from refusal
    return get_task(request, id)


def _one(request: HttpRequest, pk: int, role: Role = Role.VIEWER) -> QuerySet[Task]:
    find(request, Task.objects.select_related("service"), pk, role)
    return access_of(request).visible(Task.objects.filter(pk=pk))


def _row(task: QuerySet[Task], access: Access) -> dict[str, Any]:
    return _rows(task, scan_overdue(timezone.now()) is not None, access)[0]


def _rows(tasks: QuerySet[Task], stale: bool, access: Access) -> list[dict[str, Any]]:
    site, rows = settings.SITE_URL, []
    # Named tuples, because building 10,000 model instances would take most of the request.
    columns = [
        *TaskShape.attributes("lanes", "url").values(),
        *TASKS.shown_keys,
        *TASKS.secret_keys,
    ]
    columns += ["config_file", "config_file_team", "service__team"]
    found = list(tasks.annotate(**LATEST_RUN).values_list(*columns, named=True))
    lanes = lanes_of([task.id for task in found])
    for task in found:
        health, because = shown_health(task.health, task.unknown_because, stale)
        own = [LaneShape.dump(lane) for lane in lanes.get(task.id, ())]
        computed = {"lanes": own, "url": f"{site}/tasks/{task.id}/"}
        claim = claim_in_force(task.config_file, task.config_file_team, task.service__team)
        values = task._asdict()
        if task.after:
            key = TaskKey(task.service__name, task.service__environment, task.name)
            values["after"] = visible_references(access, key, task.after)
        rows.append(
            TaskShape.dump(task, health=health, unknown_because=because, **computed)
            | TASKS.dump_keys(values, claim)
        )
    return rows
