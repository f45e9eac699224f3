"""Gives a comment back when a browser with no JavaScript could not send it.

The sender may have no session, and the database may be what failed, so the text is shown at once
and is also put in a cookie for its page alone. That page fills its comment box from the cookie.
With JavaScript the form is sent in place, and the text never leaves its box.
"""

from contextlib import suppress
from datetime import timedelta
from urllib.parse import urlsplit

from django.conf import settings
from django.core import signing
from django.core.exceptions import BadRequest, SuspiciousOperation
from django.http import HttpRequest, HttpResponse, UnreadablePostError
from django.shortcuts import render

from dashboard.server.middleware import View
from dashboard.views.guards import way_back

_COOKIE = "unsent"
_KEPT_FOR = timedelta(hours=1)
# Browsers drop a cookie of over 4,096 bytes, and nginx refuses an answer whose head is larger.
_LONGEST_COOKIE = 2800


def keep_unsent_notes(get_response: View) -> View:
    def middleware(request: HttpRequest) -> HttpResponse:
        vars(request)["unsent_note"] = _kept_note(request)
        response = get_response(request)
        if not (note := _posted_note(request)):
            return response
        back = way_back(request)
        path = urlsplit(back).path
        is_signed_out = response.get("Location", "").startswith(settings.LOGIN_URL)
        if not (is_signed_out or response.status_code == 403 or response.status_code >= 500):
            if response.status_code < 400:
                response.delete_cookie(_COOKIE, path=path)
            return response
        cookie = signing.dumps(note, salt=_COOKIE, compress=True)
        # Another site's form must not put words into someone's comment box.
        is_kept = len(cookie) <= _LONGEST_COOKIE and _is_from_this_site(request)
        status = 403 if is_signed_out else response.status_code
        context = {"note": note, "back": back, "is_kept": is_kept}
        context |= {"is_signed_out": is_signed_out, "has_failed": status >= 500}
        page = render(request, "pages/unsent.html", context, status=status)
        if is_kept:
            page.set_cookie(
                _COOKIE,
                cookie,
                max_age=_KEPT_FOR,
                path=path,
                secure=settings.SESSION_COOKIE_SECURE,
                httponly=True,
                samesite="Lax",
            )
        return page

    return middleware


def _kept_note(request: HttpRequest) -> str:
    with suppress(KeyError, signing.BadSignature):
        return signing.loads(request.COOKIES[_COOKIE], salt=_COOKIE, max_age=_KEPT_FOR)
    return ""


def _posted_note(request: HttpRequest) -> str:
    """The note of a form that the browser itself sent. A script's request does not ask for HTML."""
    is_navigation = "text/html" in request.headers.get("Accept", "")
    if request.method == "POST" and is_navigation and request.path_info.startswith("/issues/"):
        with suppress(BadRequest, SuspiciousOperation, UnreadablePostError):
            return request.POST.get("note", "").strip()
    return ""


def _is_from_this_site(request: HttpRequest) -> bool:
    origin = request.headers.get("Origin")
    return origin is None or origin.partition("://")[2] == request.headers.get("Host")
