"""What every call shares: the key, CORS, and `{"error": "why"}` for a refusal."""

from collections.abc import Callable
from typing import Any

from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import RequestDataTooBig
from django.db import Error
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt

from dashboard.checks_api import calls, inputs
from dashboard.server.api_errors import note_database_failure
from provisioning.checks.project import Project, Refused
from truant.catalog.keys import digest_of, working_keys
from truant.catalog.models import KeyAccess

Handler = Callable[..., HttpResponse]


def view_of(**handlers: Handler) -> Any:
    """A view that takes these methods."""
    allowed = ", ".join([*handlers, "OPTIONS"])

    def view(request: HttpRequest, **captured: Any) -> HttpResponse:
        if request.method == "OPTIONS":
            response = HttpResponse(status=204)
        elif handler := handlers.get(request.method or ""):
            response = _answer(request, handler, **captured)
        else:
            response = _refusal(405, f"This path takes {allowed}.")
        # Any site may call it, which is safe because no cookie gives access.
        response["Access-Control-Allow-Origin"] = "*"
        response["Access-Control-Allow-Headers"] = "X-Api-Key, Content-Type"
        response["Allow"] = response["Access-Control-Allow-Methods"] = allowed
        return response

    return login_not_required(csrf_exempt(never_cache(view)))


def _answer(request: HttpRequest, handler: Handler, version: int, **captured: Any) -> HttpResponse:
    try:
        body = inputs.json_object(request)
        secret = request.headers.get("X-Api-Key") or str(body.get("api_key", ""))
        project = _project(secret, only_reads=handler in calls.FOR_READ_ONLY_KEYS)
        return handler(calls.Call(project, version, request.GET, body), **captured)
    except Refused as refusal:
        return _refusal(refusal.status, str(refusal))
    except RequestDataTooBig:
        return _refusal(413, "The body is too large.")
    except Error as error:
        return _refusal(503, note_database_failure(error))


def _project(secret: str, only_reads: bool) -> Project:
    if not secret:
        raise Refused(401, "Send a key in the header X-Api-Key.")
    if (key := working_keys().filter(digest=digest_of(secret)).first()) is None:
        raise Refused(401, "The key is unknown or revoked.")
    if key.access != KeyAccess.MANAGE and not (only_reads and key.access == KeyAccess.READ):
        advice = "`truant key create SERVICE --access manage` prints one that may do this."
        raise Refused(401, f"This key may only {key.access}. {advice}")
    return Project(key, timezone.now())


def _refusal(status: int, why: str) -> HttpResponse:
    return JsonResponse({"error": why}, status=status)
