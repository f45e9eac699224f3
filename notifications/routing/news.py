"""The things that a channel can be told of an issue."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from issues.models import Issue
from notifications.models import Rule
from truant.catalog.models import Severity
from truant.judge.endings import Ending, Reason


class News(StrEnum):
    OPENED = "opened"
    REOPENED = "reopened"
    FLAPPING = "flapping"
    WOKE = "woke"
    WORSENED = "worsened"
    REMINDED = "reminded"
    ACKNOWLEDGED = "acknowledged"
    """Someone has taken the problem. `Issue.acknowledged_by` says who."""
    UNACKNOWLEDGED = "unacknowledged"
    ENDED = "ended"
    """The problem is over. It is stored as the `Reason` for which it is."""
    CAME_AND_WENT = "came_and_went"
    """The task failed, and had recovered by the time that Truant knew. Pagers are not told."""
    MEANWHILE = "meanwhile"
    """The same in one lane, while another is still failing, so that the issue goes on."""
    # Endings that are sent only to pagers, to close the incident.
    RESOLVED = "resolved"
    IGNORED = "ignored"
    MOVED = "moved"
    """The service is no longer of the channel's team."""

    @classmethod
    def from_stored(cls, name: str) -> "News":
        return cls.ENDED if name in REASONS else cls(name)

    @property
    def ends(self) -> bool:
        return self in _ENDINGS

    @property
    def is_problem(self) -> bool:
        """Whether it says that something is wrong, as opposed to over or in someone's hands."""
        return not (self.ends or self is News.ACKNOWLEDGED)


PAGER_ONLY = (News.RESOLVED, News.IGNORED, News.MOVED)
_ENDINGS = (News.ENDED, News.CAME_AND_WENT, *PAGER_ONLY)
IN_HINDSIGHT = (News.CAME_AND_WENT, News.MEANWHILE)
REASONS = frozenset(Reason)


@dataclass(frozen=True, slots=True)
class Announcement:
    issue: Issue
    news: News
    fired_rules: Sequence[Rule] = ()
    """The rules whose cooldown starts with this announcement."""
    seen: str = ""
    """What its history entry recorded, if the issue has changed again since."""
    ending: Ending | None = None
    unanswered_for: float = 0
    """For a step of an escalation, the seconds that its rule waited for an acknowledgement."""
    folded: Sequence[Issue] = ()
    """The issues that it explains, and that the channel is therefore not told of by themselves."""

    @property
    def stored_name(self) -> str:
        return (self.ending.reason if self.news is News.ENDED and self.ending else self.news).value

    @property
    def severity(self) -> str:
        return self.issue.severity if self.news.is_problem else Severity.INFO.value
