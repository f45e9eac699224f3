"""A blind spot, which is something that Truant cannot see, and the topics that identify one."""

import hashlib
from dataclasses import dataclass
from datetime import datetime

REFUSED = "refused"
"""The kind of topic for a service whose reports are refused."""
FULL = "full"
"""The kind of topic for a service that has no room for new tasks, whose reports are refused."""
CRASH_TOPIC = "source:"
"""Begins the topic of the blind spot for a source that crashed."""
UNKNOWN = "unknown"
"""The kind of topic for tasks that cannot be judged."""


@dataclass(frozen=True, slots=True)
class Spot:
    topic: str
    text: str
    since: datetime | None = None
    service_id: int | None = None
    store: str = ""
    """The name of the connection, if one is down."""
    owner: str = ""
    """Who finds it, and so also finds that it is over: a poll, or a part of the evaluation."""
    summary: str = ""
    """For its notice's title, worded to follow "Truant is blind: ". The default is `text`."""

    @property
    def can_be_dismissed(self) -> bool:
        """Only a person can know that a refused report was a slip, which will not come again."""
        return self.topic.startswith(f"{REFUSED}:")


def topic_of(kind: str, subject: object) -> str:
    """A topic for a subject of any length."""
    return f"{kind}:{hashlib.sha256(ascii(subject).encode()).hexdigest()}"
