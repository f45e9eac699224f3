"""One page of a list, found without counting its rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.deprecation import MiddlewareMixin

PAGE_SIZE = 50


class Sliceable(Protocol):
    def __getitem__(self, wanted: slice, /) -> Iterable[Any]: ...


@dataclass(frozen=True, slots=True)
class Page:
    """Drawn by `parts/pagination.html`."""

    rows: list[Any]
    number: int
    has_next: bool
    first: int
    """The position of its first row in the whole list, from 1."""
    error: str = ""

    @property
    def last(self) -> int:
        return self.first + len(self.rows) - 1

    def __iter__(self) -> Iterator[Any]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)


class _ListHasShrunk(Exception):
    """The page that was asked for is gone. The argument is the number of the last one."""


class LastPageMiddleware(MiddlewareMixin):
    """Leads from a page that has emptied, as when all of its rows were resolved, to the last one.

    A redirect corrects the address too, or the next refresh might jump to the former page.
    """

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not isinstance(error, _ListHasShrunk):
            return None
        query = request.GET.copy()
        del query["page"]
        if (last := error.args[0]) > 1:
            query["page"] = str(last)
        return redirect(f"{request.path}?{query.urlencode()}".removesuffix("?"))


def paginate(request: HttpRequest, rows: Sliceable, size: int = PAGE_SIZE) -> Page:
    """The page that `?page=` names, or the first with an error that says why.

    From just past the end, the visitor is redirected to the last page instead.
    """
    text = request.GET.get("page", "").strip() or "1"
    if not (text.isdecimal() and len(text) <= 7 and int(text) > 0):
        return _page(rows, 1, size, f'"{text[:20]}" is not a page number. This is the first page.')
    page = _page(rows, int(text), size)
    if page.rows or page.number == 1:
        return page
    if page.number == 2 or _page(rows, page.number - 1, size).rows:
        raise _ListHasShrunk(page.number - 1)
    return _page(rows, 1, size, f"The list ends before page {page.number}. This is the first page.")


def _page(rows: Sliceable, number: int, size: int, error: str = "") -> Page:
    start = (number - 1) * size
    found = list(rows[start : start + size + 1])
    return Page(found[:size], number, len(found) > size, start + 1, error)
