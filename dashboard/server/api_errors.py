"""Makes every error under /api/ JSON, including those that arise before or outside a view."""

import logging
from http import HTTPStatus

from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponse, JsonResponse

from dashboard.server.middleware import View

logger = logging.getLogger(__name__)

_KEPT_HEADERS = ("Allow", "Retry-After", "WWW-Authenticate")
_CAUSES = {
    400: "The request cannot be read.",
    404: "There is no such path. /api/v1/openapi.json lists them; none ends in /.",
    429: "Too many requests. Try again later.",
    500: "Truant failed. Its log has the cause.",
}


def refusal(status: int, detail: str = "") -> HttpResponse:
    detail = detail or _CAUSES.get(status) or f"{HTTPStatus(status).phrase}."
    return JsonResponse({"detail": detail}, status=status)


def note_database_failure(error: Exception) -> str:
    """Logs the cause, and returns what a caller may be told."""
    logger.error("The database failed: %s", error)
    return "The database did not answer. Try again."


def json_errors(get_response: View) -> View:
    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        if response.status_code < 400 or not request.path_info.startswith("/api/"):
            return response
        if response.get("Content-Type", "").startswith("application/json"):
            return response
        replacement = refusal(response.status_code, _cause(request, response))
        for name in filter(response.has_header, _KEPT_HEADERS):
            replacement[name] = response[name]
        # Django would otherwise log the error a second time.
        vars(replacement)["_has_been_logged"] = getattr(response, "_has_been_logged", False)
        return replacement

    return middleware


def _cause(request: HttpRequest, response: HttpResponse) -> str:
    try:
        request.get_host()
    except DisallowedHost:
        return "Truant does not answer to this host name. Set SITE_URL or ALLOWED_HOSTS."
    if response.status_code == 405:
        allowed = ", ".join(sorted(response.get("Allow", "").split(", ")))
        return f"This path does not take {str(request.method)[:20]}. Use {allowed}."
    return ""
