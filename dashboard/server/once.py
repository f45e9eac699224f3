"""Makes a form that is sent twice act once. A form needs only its `{% csrf_token %}`.

Django masks the CSRF token afresh for each page, so two requests with the same token, address,
values and session are copies of one submission. The first acts, and the others get its answer.

After a double click, the browser shows only the second answer. That must therefore have all that
the first had: a secret that is shown once, a message, a new session's cookie. So the first answer
is stored whole, encrypted with a key that is derived from the request and is stored nowhere.
Once it is too old to be given again, it is wiped, and only the address that it led to is kept.
"""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib import messages
from django.db import connection
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils import timezone
from django.utils.cache import add_never_cache_headers
from django.utils.crypto import salted_hmac

from dashboard.server.local_paths import is_local_path
from dashboard.server.middleware import View
from dashboard.server.sealing import seal, unseal
from truant.accounts.models import Submission
from truant.accounts.submissions import REPEAT_ANSWER_FOR, claim, keep_answer, release

TOKEN_FIELD = "csrfmiddlewaretoken"

# The admin's buttons that differ only in the page that follows.
_SAVE_BUTTONS = ("_save", "_continue", "_addanother")

_SENT_BEFORE = "That form was sent before, so nothing was done again."
_ANSWER_IS_GONE = (
    f"{_SENT_BEFORE} A key, token, link or code is shown only once: if you did not copy it, "
    "replace it."
)
_NEVER_ANSWERED = (
    "That form was sent before, and Truant has not finished with it. "
    "See whether it took effect before you fill it in again."
)


@dataclass(frozen=True, slots=True)
class _Answer:
    status: int
    headers: dict[str, str]
    cookies: list[str]
    body: str
    """In Latin-1, which can hold any bytes."""

    @classmethod
    def of(cls, response: HttpResponse) -> "_Answer":
        cookies = [cookie.OutputString() for cookie in response.cookies.values()]
        body = response.content.decode("latin-1")
        return cls(response.status_code, dict(response.items()), cookies, body)

    def as_response(self) -> HttpResponse:
        body = self.body.encode("latin-1")
        response = HttpResponse(body, status=self.status, headers=self.headers)
        vars(response)["first_cookies"] = self.cookies
        if location := self.headers.get("Location"):
            vars(response)["url"] = location  # As Django's own redirects have.
        return response


class _WriteWatcher:
    """A database wrapper that notes whether the view changed anything."""

    def __init__(self) -> None:
        self.has_written = False

    def __call__(self, execute: Callable[..., Any], sql: str, *rest: Any) -> Any:
        self.has_written |= sql.lstrip().startswith(("INSERT", "UPDATE", "DELETE"))
        return execute(sql, *rest)


class OnceMiddleware:
    """It is listed before the session's middleware, so that the answer has all its cookies."""

    def __init__(self, get_response: View) -> None:
        self.get_response = get_response

    def __call__(self, request: Any) -> HttpResponse:
        if request.method != "POST":
            return self.get_response(request)
        request.claimed_submission, request.writes = "", _WriteWatcher()
        with connection.execute_wrapper(request.writes):
            response = self.get_response(request)
        # The session's middleware would delete the new cookie of a session that the first replaced.
        for cookie in getattr(response, "first_cookies", ()):
            response.cookies.pop(cookie.partition("=")[0], None)
            response.cookies.load(cookie)
        if submission := request.claimed_submission:
            # A page that changed nothing is a preview, or a form with its errors.
            has_acted = request.writes.has_written or "Location" in response
            if has_acted and response.status_code < 400 and not response.streaming:
                answer = seal(json.dumps(asdict(_Answer.of(response))), submission)
                location = seal(response.get("Location", ""), submission)
                keep_answer(_digest(submission), answer, location, timezone.now())
            else:
                release(_digest(submission))
        return response

    def process_view(self, request: Any, view: Any, *_: Any) -> HttpResponse | None:
        if request.method != "POST" or getattr(view, "csrf_exempt", False):
            return None
        if not (submission := _submission(request)):
            return None
        # A visitor with no session can add no row. Their session may have been replaced by the
        # first copy, as when a password is changed, so that copy is still looked for.
        first = claim(_digest(submission), timezone.now(), only_if_known=not request.session.keys())
        if isinstance(first, Submission):
            return _answer_again(request, first, submission)
        if first:
            request.claimed_submission, request.writes.has_written = submission, False
        return None


def _submission(request: HttpRequest) -> str:
    """Text that is the same for all copies. Blank if the token is not a page's, as a script's."""
    token = request.POST.get(TOKEN_FIELD)
    if not token or token == request.COOKIES.get(settings.CSRF_COOKIE_NAME):
        return ""
    session = request.COOKIES.get(settings.SESSION_COOKIE_NAME)
    values = sorted(one for one in request.POST.lists() if one[0] not in _SAVE_BUTTONS)
    return json.dumps([session, request.get_full_path(), values])


def _digest(submission: str) -> str:
    return salted_hmac("submission", submission, algorithm="sha256").hexdigest()


def _answer_again(request: HttpRequest, first: Submission, submission: str) -> HttpResponse:
    if first.answered_at is None:
        return _lead_to(request, _page_of_form(request), _NEVER_ANSWERED)
    is_recent = timezone.now() - first.answered_at <= REPEAT_ANSWER_FOR
    if is_recent and (stored := unseal(first.answer, submission)):
        return _Answer(**json.loads(stored)).as_response()
    if location := unseal(first.location, submission):
        return _lead_to(request, location, _SENT_BEFORE)
    return _lead_to(request, _page_of_form(request), _ANSWER_IS_GONE)


def _lead_to(request: HttpRequest, location: str, warning: str) -> HttpResponse:
    messages.warning(request, warning)
    add_never_cache_headers(response := HttpResponseRedirect(location))
    return response


def _page_of_form(request: HttpRequest) -> str:
    page = urlsplit(request.headers.get("Referer", ""))._replace(scheme="", netloc="").geturl()
    return page if is_local_path(page) else request.get_full_path()
