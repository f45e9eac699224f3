"""Counts the Django database queries of the runs under way, where Django is in use."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any


class QueryCount:
    """Counts until `stop`. Being a context variable, it follows a job into `sync_to_async`."""

    def __init__(self) -> None:
        self.total = 0 if _watch_django() else None
        _counts.set((*_counts.get(), self))

    def stop(self) -> int | None:
        _counts.set(tuple(count for count in _counts.get() if count is not self))
        return self.total


_counts: ContextVar[tuple[QueryCount, ...]] = ContextVar("truant_query_counts", default=())


def _watch_django() -> bool:
    if "django.db" not in sys.modules:
        return False
    from django.conf import settings
    from django.db import connections
    from django.db.backends.signals import connection_created

    connection_created.connect(_watch)
    if not settings.configured:
        return False
    try:
        for connection in connections.all():
            _watch(connection)
    except Exception:
        return False  # a broken database setting is for the job to find, if it uses that one
    return True


def _watch(connection: Any, **_: object) -> None:
    if _count not in connection.execute_wrappers:
        # At the front, because Django removes other wrappers from the end.
        connection.execute_wrappers.insert(0, _count)


def _count(execute: Callable[..., Any], *arguments: Any) -> Any:
    for count in _counts.get():
        count.total = (count.total or 0) + 1
    return execute(*arguments)
