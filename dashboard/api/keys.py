"""Report keys. A config file cannot hold them, because Truant makes up their secrets."""

from datetime import datetime
from typing import Annotated, Any

from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from ninja import Query, Router
from ninja.errors import HttpError
from pydantic import Field, model_validator

from dashboard.api.frame.answers import Page, created, encoded, no_content, page
from dashboard.api.frame.auth import AdminToken
from dashboard.api.frame.paging import Listing
from dashboard.api.frame.rows import find_managed, managed
from dashboard.api.frame.values import Name, Shape, Text
from dashboard.server.gate import access_of, actor_of
from truant.accounts.delegation import team_for_key, vet
from truant.accounts.models import Role
from truant.catalog.keys import issue_key, move_key, revoke_keys
from truant.catalog.models import MAX_SERVICE_NAME, KeyAccess, ReportKey, Team
from truant.shapes import JsonShape

router = Router(tags=["keys"], auth=AdminToken())


class Key(JsonShape):
    id: int
    service: str
    team: str | None
    access: KeyAccess
    prefix: str
    """How its secret begins."""
    created_at: datetime
    revoked_at: datetime | None
    suspended: Annotated[bool, "is_suspended"]
    """It does not work, because its service has left its team."""


class IssuedKey(Key):
    key: str
    """The secret. It is shown only this once."""


class KeyListing(Listing):
    service: Name = ""
    team: Name = ""


class NewKey(Shape):
    service: Text = Field(min_length=1, max_length=MAX_SERVICE_NAME, examples=["billing"])
    team: Name | None = Field(None, examples=[None])
    """It then works only while this team owns the service. A team's admin need not name it."""
    access: KeyAccess = KeyAccess.REPORT
    """`read` and `manage` are for Healthchecks' management API."""


class KeyChanges(Shape):
    team: Name | None = None
    service: Text | None = Field(None, json_schema_extra={"readOnly": True})
    access: KeyAccess | None = Field(None, json_schema_extra={"readOnly": True})

    @model_validator(mode="before")
    @classmethod
    def _ignore_what_only_answers_have(cls, body: Any) -> Any:
        ignored = IssuedKey.attributes(*cls.model_fields)
        return {n: v for n, v in body.items() if n not in ignored} if type(body) is dict else body


@router.get("", response=Page[Key])
def list_keys(request: HttpRequest, query: Query[KeyListing]) -> HttpResponse:
    """In order of id, including those that are revoked."""
    keys = managed(request, ReportKey.objects.select_related("team")).order_by("pk")
    keys = keys.filter(**query.lookups({"service": "service", "team": "team__name"}))
    return page([_dump(key) for key in keys[query.window]], keys.count())


@router.post("", response={201: IssuedKey})
def create_key(request: HttpRequest, body: NewKey) -> HttpResponse:
    """A key lets jobs report for one service, in any environment."""
    key = ReportKey(service=body.service.strip(), access=body.access.value)
    key.team = _team_for(request, key.service, body.team)
    vet(access_of(request), key, ["service"])
    key.full_clean(exclude=["digest", "prefix"])
    secret = issue_key(key, timezone.now(), actor_of(request))
    return created(_dump(key) | {"key": secret}, request.path)


@router.get("/{int:id}", response=Key)
def get_key(request: HttpRequest, id: int) -> HttpResponse:
    return encoded(_dump(_find(request, id)))


@router.patch("/{int:id}", response=Key)
def change_key(request: HttpRequest, id: int, body: KeyChanges) -> HttpResponse:
    """Only its team can change, as when its service has moved to another."""
    key = _find(request, id)
    if body.service not in (None, key.service):
        raise HttpError(422, "service: a key keeps its service. Create another key.")
    if body.access not in (None, key.access):
        raise HttpError(422, "access: a key keeps its access. Create another key.")
    if "team" in body.model_fields_set and body.team != _dump(key)["team"]:
        team = _team_for(request, key.service, body.team)
        move_key(key, team, timezone.now(), actor_of(request))
    return encoded(_dump(key))


@router.put("/{int:id}", response=Key)
def replace_key(request: HttpRequest, id: int, body: KeyChanges) -> HttpResponse:
    """The same as PATCH."""
    return change_key(request, id, body)


@router.delete("/{int:id}", response={204: None})
def revoke_key(request: HttpRequest, id: int) -> HttpResponse:
    """It stops working at once, and stays listed with its `revoked_at`."""
    keys = managed(request, ReportKey.objects.filter(pk=_find(request, id).pk))
    revoke_keys(keys, timezone.now(), actor_of(request))
    return no_content()


def _find(request: HttpRequest, pk: int) -> ReportKey:
    return find_managed(request, ReportKey.objects.select_related("team"), pk)


def _team_for(request: HttpRequest, service: str, name: str | None) -> Team | None:
    """Whose key it is to be. The caller must be an admin over both the service and that team."""
    access = access_of(request)
    access.require(Role.ADMIN, service)
    if not name:
        return team_for_key(access, service)
    if team := managed(request, Team.objects.filter(name=name)).first():
        return team
    raise HttpError(422, f'team: there is no team "{name}" that you manage.')


def _dump(key: ReportKey) -> dict[str, Any]:
    return Key.dump(key, team=key.team.name if key.team else None)
