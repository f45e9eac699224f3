"""Puts the API together, and publishes its description and that of the config file."""

from typing import Any

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import URLPattern, path, re_path
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_safe
from ninja import NinjaAPI

from dashboard.api import (
    audit,
    config,
    issues,
    keys,
    maintenance,
    reliability,
    runs,
    services,
    tasks,
    upcoming,
)
from dashboard.api.entries.plain import ROUTERS
from dashboard.api.frame.auth import Token
from dashboard.api.frame.bearer import bearer, unauthorized
from dashboard.api.frame.errors import answer_errors_in_json
from dashboard.server.api_errors import refusal
from provisioning.config.file_format.schema import file_schema

_REFUSAL = {
    "type": "object",
    "properties": {
        "detail": {"type": "string", "description": "The cause"},
        "problems": {
            "type": "array",
            "items": {"type": "string"},
            "description": "Each thing that is wrong with an entry or a config file",
        },
    },
    "required": ["detail"],
}
_REFUSED = {
    "description": "An error. Nothing has changed.",
    "content": {"application/json": {"schema": {"$ref": "#/components/schemas/Refusal"}}},
}

api = NinjaAPI(title="Truant", version="1", auth=Token(), openapi_url=None, urls_namespace="api")
api.add_router("/issues", issues.router)
api.add_router("/tasks", tasks.router)
api.add_router("/services", services.router)
api.add_router("/runs", runs.router)
api.add_router("/reliability", reliability.router)
api.add_router("/upcoming", upcoming.router)
api.add_router("/maintenance", maintenance.router)
for name, router in ROUTERS.items():
    api.add_router(f"/{name}", router)
api.add_router("/keys", keys.router)
api.add_router("/audit", audit.router)
api.add_router("/config", config.router)
answer_errors_in_json(api)


def openapi_document() -> dict[str, Any]:
    document = api.get_openapi_schema(path_prefix="/api/v1/")
    document["components"]["schemas"]["Refusal"] = _REFUSAL
    for operations in document["paths"].values():
        for operation in operations.values():
            operation["responses"]["default"] = _REFUSED
    return document


@csrf_exempt
@require_safe
def _openapi(request: HttpRequest) -> HttpResponse:
    if not (request.user.is_authenticated or bearer(request)):
        return unauthorized()
    return JsonResponse(openapi_document())


@csrf_exempt
@require_safe
def _config_schema(request: HttpRequest) -> HttpResponse:
    """Open to anyone, because editors send no token. It says nothing about this instance."""
    return JsonResponse(file_schema())


@csrf_exempt
def _no_such_path(request: HttpRequest) -> HttpResponse:
    return refusal(404) if bearer(request) else unauthorized()


urlpatterns = [
    *(one for one in api.urls[0] if isinstance(one, URLPattern) and one.name != "api-root"),
    path("openapi.json", _openapi),
    path("config.schema.json", _config_schema),
    re_path("", _no_such_path),
]
for pattern in urlpatterns:
    # These check an API token themselves, so the middleware must not redirect them to sign in.
    login_not_required(pattern.callback)
