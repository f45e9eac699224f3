"""What can happen to an issue. `issues.transition` applies each of these."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from issues.models import Action, Fold
from issues.owners import Person
from truant.judge.endings import RECOVERED, Ending
from truant.judge.hindsight import PastEpisode
from truant.judge.thresholds import Value
from truant.judge.verdicts import Verdict


@dataclass(frozen=True, slots=True)
class Finding:
    """What a pass found about one issue, by source."""

    verdicts: Mapping[str, Verdict]
    severity: str = ""
    runbook: str = ""
    judged_under: Mapping[str, Value] | None = None
    ending: Ending = RECOVERED
    """Why the problem is over, if it now is and the verdict does not say."""
    past_episodes: Sequence[PastEpisode] = ()
    """Those that began and ended since Truant last looked, the oldest first."""
    ended_at: float | None = None
    """The moment of the run that ended the problem, if it is known."""


@dataclass(frozen=True, slots=True)
class LostSight:
    """No source can say any more whether the problem holds."""

    since: datetime


@dataclass(frozen=True, slots=True)
class Unwatched:
    """The task or service is no longer judged."""

    ending: Ending


@dataclass(frozen=True, slots=True)
class Triage:
    """A person's action. It is refused if `episode`, which they saw, is no longer current."""

    action: Action
    by: str
    note: str = ""
    until: datetime | None = None
    episode: int | None = None
    owner: Person | None = None
    """Whom to assign it to, or who acknowledges it: by default, the person who acts."""


@dataclass(frozen=True, slots=True)
class Folded:
    """Which upstream problems now explain one episode of the issue."""

    episode: int
    fold: Fold
    under: int | None = None
    note: str = ""
    """For its history, if this begins or ends the fold. That entry has routing look again."""


@dataclass(frozen=True, slots=True)
class Restore:
    """A person takes an action back: the columns that it wrote get their former values."""

    columns: Mapping[str, object]
    action: Action
    """The one that would have led to those values, for the history."""
    by: str
    owner: str = ""


Event = Finding | LostSight | Unwatched | Triage | Folded | Restore
