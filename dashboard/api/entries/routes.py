"""The paths that list, read, create, change and delete the entries of a resource."""

from typing import Any

import pydantic
from django.http import HttpRequest, HttpResponse
from ninja import Query, Router

from dashboard.api.entries.resource import Resource
from dashboard.api.frame.answers import Page, encoded, no_content, page
from dashboard.api.frame.auth import AdminToken
from dashboard.api.frame.paging import Listing
from dashboard.api.frame.values import Name


def operation_options(verb: str, noun: str, **more: Any) -> dict[str, Any]:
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

    @router.post("", response={201: resource.answer}, **operation_options("create", resource.noun))
    def create(request: HttpRequest, body: whole) -> HttpResponse:
        """The body has the keys of an entry in the config file. If it exists, the answer is 409."""
        return resource.create(request, body)


def add_update_and_delete(router: Router, resource: Resource) -> None:
    whole: Any = resource.whole_body
    partial: Any = resource.partial_body
    noun = resource.noun

    @router.patch("/{int:id}", response=resource.answer, **operation_options("change", noun))
    def change(request: HttpRequest, id: int, body: partial) -> HttpResponse:
        """Changes only the keys that are given. Null returns one to its default."""
        return resource.update(request, id, body, whole=False)

    @router.put("/{int:id}", response=resource.answer, **operation_options("replace", noun))
    def replace(request: HttpRequest, id: int, body: whole) -> HttpResponse:
        """A key that is left out returns to its default, but secrets and the team stay."""
        return resource.update(request, id, body, whole=True)

    about = operation_options("delete", noun, description=resource.deleting)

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

    @router.get("", response=pages[answer], **operation_options("list", section.name))
    def list_all(request: HttpRequest, query: Query[listing]) -> HttpResponse:
        rows = resource.listed(request).filter(**query.lookups(paths))
        return page([resource.dump(row) for row in rows[query.window]], rows.count())

    @router.get("/{int:id}", response=answer, **operation_options("get", resource.noun))
    def get(request: HttpRequest, id: int) -> HttpResponse:
        return encoded(resource.dump(resource.find(request, id)))

    add_create(router, resource)
    add_update_and_delete(router, resource)
    return router
