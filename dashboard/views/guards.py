"""What views share about a form: whether it was sent, what it names, and where it returns to."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render

from dashboard.server.local_paths import is_local_path

# A longer number may not fit a column of the database.
_MOST_DIGITS = 18


def submitted(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """Redirect anything but a POST, such as the GET that follows signing in again mid-action."""

    @wraps(view)
    def guarded(request: HttpRequest, **route: Any) -> HttpResponse:
        if request.method == "POST":
            return view(request, **route)
        messages.warning(request, "Nothing was changed. If you had to sign in, do it once more.")
        return redirect("/")

    return guarded


def posted(request: HttpRequest) -> QueryDict | None:
    """The data for a form that one view both shows and receives."""
    return request.POST if request.method == "POST" else None


def is_saving(request: HttpRequest) -> bool:
    """False for a form's Preview button, which static/js/previewing.js presses too."""
    return request.method == "POST" and "preview" not in request.POST


def way_back(request: HttpRequest) -> str:
    """The page that the form was on."""
    return local_path(request.POST.get("next", ""))


def refuse(request: HttpRequest, status: int, reason: str) -> HttpResponse:
    """The page that says why a form was refused, and leads back to it."""
    context = {"reason": reason, "way_back": way_back(request)}
    return render(request, "pages/refused.html", context, status=status)


def local_path(wanted: str) -> str:
    """The path if it stays on this site, or else the inbox's."""
    return wanted if is_local_path(wanted) else "/"


def posted_id(request: HttpRequest, name: str) -> int:
    """The id in this input, or 0, which no row has, if it holds anything else."""
    text = request.POST.get(name, "")
    return int(text) if text.isdecimal() and len(text) <= _MOST_DIGITS else 0
