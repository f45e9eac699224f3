"""The paths of a resource, and the resources that need nothing of their own."""

from typing import Any

import pydantic
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from ninja import Query, Router

from dashboard.api.auth import AdminToken
from dashboard.api.entries.resource import Resource
from dashboard.api.paging import Listing, Page, encoded, no_content, page
from dashboard.api.values import Name, Shape
from dashboard.server.gate import actor_of
from provisioning.config.sections.registry import SECTIONS_BY_NAME
from truant.catalog.operations import Move, move_override


def _operation(verb: str, noun: str, **more: Any) -> dict[str, Any]:
    name = f"{verb}_{noun}"
    summary = f"{verb} {noun}".title()
    return {
        "operation_id": name,
        "url_name": name,
        "summary": summary,
        "auth": AdminToken(),
        **more,
    }


def add_create(router: Router, resource: Resource) -> None:
    whole: Any = resource.whole_body

    @router.post("", response={201: resource.answer}, **_operation("create", resource.noun))
    def create(request: HttpRequest, body: whole) -> HttpResponse:
        """The body has the keys of an entry in the config file. If it exists, the answer is 409."""
        return resource.create(request, body)


def add_update_and_delete(router: Router, resource: Resource) -> None:
    whole: Any = resource.whole_body
    partial: Any = resource.partial_body
    noun = resource.noun

    @router.patch("/{int:id}", response=resource.answer, **_operation("change", noun))
    def change(request: HttpRequest, id: int, body: partial) -> HttpResponse:
        """Changes only the keys that are given. Null returns one to its default."""
        return resource.update(request, id, body, whole=False)

    @router.put("/{int:id}", response=resource.answer, **_operation("replace", noun))
    def replace(request: HttpRequest, id: int, body: whole) -> HttpResponse:
        """A key that is left out returns to its default, but secrets and the team stay."""
        return resource.update(request, id, body, whole=True)

    about = _operation("delete", noun, description=resource.deleting)

    @router.delete("/{int:id}", response={204: None}, **about)
    def delete(request: HttpRequest, id: int) -> HttpResponse:
        resource.delete(request, id)
        return no_content()


def router_of(resource: Resource) -> Router:
    section, answer = resource.section, resource.answer
    router = Router(tags=[section.name])
    paths = {name: name for name in section.identity}
    paths |= {"team": "team__name"} if "team" in section.keys else {}
    filters: dict[str, Any] = dict.fromkeys(paths, (Name, ""))
    listing: Any = pydantic.create_model(f"{answer.__name__}Listing", __base__=Listing, **filters)
    pages: Any = Page

    @router.get("", response=pages[answer], **_operation("list", section.name))
    def list_all(request: HttpRequest, query: Query[listing]) -> HttpResponse:
        rows = resource.listed(request).filter(**query.lookups(paths))
        return page([resource.dump(row) for row in rows[query.window]], rows.count())

    @router.get("/{int:id}", response=answer, **_operation("get", resource.noun))
    def get(request: HttpRequest, id: int) -> HttpResponse:
        return encoded(resource.dump(resource.find(request, id)))

    add_create(router, resource)
    add_update_and_delete(router, resource)
    return router


OVERRIDES = Resource(
    SECTIONS_BY_NAME["overrides"],
    "override",
    {"task": "sync:*", "failure_threshold": 3},
    {"missed_after": "10m"},
)
CHANNELS = Resource(
    SECTIONS_BY_NAME["channels"],
    "channel",
    {"name": "ops", "kind": "email", "to": ["ops@example.com"]},
    {"notices": False},
    deleting="Its rules lose it. If messages were waiting, a notice tells the other channels.",
)
RULES = Resource(
    SECTIONS_BY_NAME["rules"],
    "rule",
    {"name": "billing pages", "service": "billing", "channels": ["ops"]},
    {"cooldown": "5m"},
    deleting="A channel that loses its last rule gets nothing more.",
)
TEAMS = Resource(
    SECTIONS_BY_NAME["teams"],
    "team",
    {"name": "payments", "services": ["billing", "pay-*"]},
    {"responders": ["ana"]},
    deleting="The answer is 409 while channels, rules or other things belong to it.",
)
ROUTERS = {one.section.name: router_of(one) for one in (OVERRIDES, CHANNELS, RULES, TEAMS)}


class Destination(Shape):
    to: Move


@ROUTERS["overrides"].post(
    "/{int:id}/move", response=OVERRIDES.answer, **_operation("move", "override")
)
def move(request: HttpRequest, id: int, body: Destination) -> HttpResponse:
    """Among patterns, the first listed wins. A team's admin moves it among the team's own."""
    override, own = OVERRIDES.find(request, id), OVERRIDES.listed(request)
    move_override(override, body.to, timezone.now(), actor_of(request), own)
    return encoded(OVERRIDES.dump(override))
