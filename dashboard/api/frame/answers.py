"""The forms of an answer: a page of a list, one object, a new one, or nothing."""

from typing import Any, Generic, TypeVar

import msgspec
from django.http import HttpResponse

from dashboard.api.frame.values import Shape

Item = TypeVar("Item")


class Page(Shape, Generic[Item]):
    items: list[Item]
    count: int
    """How many match, on all pages."""


def page(items: list[dict[str, Any]], count: int, **more: Any) -> HttpResponse:
    return encoded({"items": items, "count": count, **more})


def encoded(body: dict[str, Any]) -> HttpResponse:
    """Encoded directly: checking 10,000 rows against a schema takes longer than reading them."""
    return HttpResponse(msgspec.json.encode(body), content_type="application/json")


def created(body: dict[str, Any], list_path: str) -> HttpResponse:
    response = encoded(body)
    response.status_code, response["Location"] = 201, f"{list_path}/{body['id']}"
    return response


def no_content() -> HttpResponse:
    response = HttpResponse(status=204)
    del response["Content-Type"]
    return response
