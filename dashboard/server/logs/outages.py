"""Keeps the log readable while the database or Redis is away: each cause once a minute."""

import logging
import time
from collections.abc import Iterator

from django.db import InterfaceError, OperationalError

_QUIET_SECONDS = 60


class OutageFilter(logging.Filter):
    def __init__(
        self, errors: tuple[type[Exception], ...] = (OperationalError, InterfaceError)
    ) -> None:
        super().__init__()
        self._errors = errors
        self._last_logged: dict[tuple[str, str], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        raised = record.exc_info[1] if record.exc_info else None
        mentioned = record.args if isinstance(record.args, tuple) else ()
        error = next(
            (e for e in (*_chain(raised), *mentioned) if isinstance(e, self._errors)), None
        )
        if error is None and getattr(record, "status_code", None) != 503:
            return True
        now, topic = time.monotonic(), (str(record.msg), str(error or record.args))
        recent = {other: at for other, at in self._last_logged.items() if now - at < _QUIET_SECONDS}
        if topic in recent:
            return False
        self._last_logged = recent | {topic: now}
        text = record.getMessage()
        if raised and error:
            text, record.exc_info, record.exc_text = f"{text}: {error}", None, None
        record.msg, record.args = " ".join(text.split()), ()
        return True


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    """An outage often surfaces as another error, raised while cleaning up after it."""
    while error:
        yield error
        error = error.__context__
