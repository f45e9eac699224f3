"""Keeps report keys, ping UUIDs, status links and API tokens out of the log."""

import logging
import re

_SECRET = re.compile(
    r"(?P<before>/(?:events|queues|ping|status)/|/api/\d+/cron/[^/\s]+/|(?:token|sentry_key)=)[^/\s&'\"]+"
    r"|truant_[0-9a-f]{40}"
)


class RedactingFormatter(logging.Formatter):
    """Django logs the path of a request that fails, and some paths hold a key."""

    def format(self, record: logging.LogRecord) -> str:
        return _SECRET.sub(r"\g<before>[hidden]", super().format(record))
