"""What every page shares: the content security policy, no caching and the viewer's time zone."""

from collections.abc import Callable
from urllib.parse import unquote
from zoneinfo import ZoneInfo

from django.http import HttpRequest, HttpResponse
from django.utils import timezone

View = Callable[[HttpRequest], HttpResponse]

POLICY = (
    "default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'none'"
)
# The page's script sets it to the browser's zone.
ZONE_COOKIE = "zone"


def content_security_policy(get_response: View) -> View:
    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        response.headers.setdefault("Content-Security-Policy", POLICY)
        return response

    return middleware


def no_stored_pages(get_response: View) -> View:
    """Without this, Back shows a page as it was, such as an inbox from before an action."""

    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        if request.method == "GET":
            response.headers.setdefault("Cache-Control", "no-store")
        return response

    return middleware


def viewer_time_zone(get_response: View) -> View:
    def middleware(request: HttpRequest) -> HttpResponse:
        with timezone.override(_zone(unquote(request.COOKIES.get(ZONE_COOKIE, "")))):
            return get_response(request)

    return middleware


def _zone(name: str) -> ZoneInfo | None:
    """None stands for the TIME_ZONE setting."""
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return None
