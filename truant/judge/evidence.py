"""What each module in `kinds/` implements, and the phrases that their wording shares."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields
from typing import Annotated, Any, ClassVar, Generic, NamedTuple, Self, TypeVar, dataclass_transform

from truant.judge.clocks import host_clocks
from truant.judge.durations import duration_in_words, exact_duration_in_words
from truant.judge.endings import RECOVERED, Ending
from truant.judge.facts import Place
from truant.judge.thresholds import Thresholds
from truant.judge.times import from_iso, iso
from truant.judge.verdicts import Details, State, Verdict

Facts = TypeVar("Facts")
Moment = Annotated[float, "Unix seconds, stored as ISO 8601 text"]


@dataclass(slots=True)  # One is made for each task in each pass, and freezing would slow that.
class Case(Generic[Facts]):
    """Everything that a rule may look at."""

    facts: Facts
    limits: Thresholds
    now: float
    """The facts are complete up to this moment."""
    scheduler_stopped: bool = False
    """A scheduler that the task may depend on has stopped."""
    scheduler_back_since: float | None = None
    """When the task's scheduler began to tick again after it last stopped."""
    changes_at: float = math.inf
    """The earliest moment that a rule asked about and that has not passed yet."""

    def passed(self, moment: float) -> bool:
        """Rules compare with the time only through this, so Truant knows when to judge again."""
        if self.now <= moment < self.changes_at:
            self.changes_at = moment
        return self.now > moment


class Proposal(NamedTuple):
    """New thresholds that a person is previewing, as they would apply to one issue."""

    limits: Thresholds
    old_limits: Thresholds
    now: float
    explicit: Collection[str] = ()
    """The thresholds that would be set for the task itself, not taken from the defaults."""
    sources: Collection[str] = ()
    """The sources that saw the problem."""


class RunReference(NamedTuple):
    """How to find the run that shows a problem's cause: the newest one that fits all of this."""

    began_by: float
    run_id: str = ""
    outcome: str = ""
    """Blank for any."""
    # These narrow the search only if there is no `run_id`.
    began_from: float = 0
    host: str = ""
    partition: str = ""
    did_no_work: bool = False

    is_earlier: bool = False
    """It is the last run before the problem, so how it ended explains nothing."""
    last_success: float | None = None
    """For a failure: the success that its streak follows."""

    @classmethod
    def started_at(cls, moment: float, run_id: str = "") -> "RunReference":
        """Metrics and a job's own reports date the same start a little differently."""
        return cls(moment, run_id, began_from=moment - 60)

    def in_first_of(self, lanes: Sequence[Place]) -> "RunReference":
        lane = lanes[0] if lanes else {}
        return self._replace(host=lane.get("host", ""), partition=lane.get("partition", ""))


class Explanation(NamedTuple):
    expected: str
    seen: str
    """Also serves as the issue's summary."""


@dataclass(slots=True)
class Phrases:
    """Puts evidence into words. Ages are counted up to `now`, so they never go stale."""

    now: float
    is_past: bool = False
    """`now` is when the problem ended or was last seen, so no wording may count back from today."""

    def tense(self, present: str, past: str) -> str:
        return past if self.is_past else present

    def span(self, seconds: float) -> str:
        """A threshold, which is never rounded."""
        return exact_duration_in_words(seconds)

    def beside(self, seconds: float, limit: float) -> str:
        """A length of time that is compared with a limit. Rounding never hides how they differ."""
        if seconds >= 10 and duration_in_words(seconds) != duration_in_words(limit):
            return duration_in_words(seconds)
        if (exact := self.span(seconds)) != self.span(limit):
            return exact
        return f"just {'under' if seconds < limit else 'over'} {exact}"

    def age(self, moment: float) -> str:
        return duration_in_words(self.now - moment)

    def last(self, verb: str, moment: float | None) -> str:
        """`verb` must serve as both past tense and participle, as "started" does."""
        if moment is None:
            return self.tense(f"never {verb}", f"had never {verb}")
        age = self.age(moment)
        return self.tense(f"last {verb} {age} ago", f"had not {verb} for {age}")

    def times(self, count: int) -> str:
        return "once" if count == 1 else f"{count} times in a row"


@dataclass_transform(field_specifiers=(field,))
class IssueEvidence(ABC):
    """A subclass defines one kind of issue, and an instance is the evidence for one issue.

    Each subclass becomes a dataclass, whose fields are stored as the issue's `details` and
    published by the API. So a released field keeps its name, and a new one needs a default. A
    field that has a default is stored only when it is set. Record moments, never ages, so that
    the row does not change with every pass.
    """

    reads: ClassVar[type]
    """The facts that the rule takes: ServiceFacts, TaskFacts, RunFacts or QueueFacts."""
    moments: ClassVar[frozenset[str]]
    """The names of the fields of type `Moment`."""
    critical: ClassVar[bool] = False
    """Whether the issue is critical when no override sets its severity."""
    is_excused_by_outages: ClassVar[bool] = False
    """Whether the rule lets a due time pass if Truant was down, and so may have lost its report."""

    also_depends_on: ClassVar[Collection[str]] = ()
    """The thresholds that can end the problem in a way that `holds_under` cannot foresee."""

    resolved_until: ClassVar[str] = "the problem has ended"
    """What the Resolve button promises while the problem holds. It follows "Resolve until"."""
    repeats_reopen: ClassVar[bool] = False
    """Whether each new run that goes wrong reopens what a person resolved.

    Only then may `resolved_until` name such a run. Otherwise it names the end of the problem.
    """

    # The rest shape the diagnosis on the issue's page.
    advice: ClassVar[str]
    """What to try next."""
    finding: ClassVar[str] = ""
    """The diagnosis's answer, in one sentence. If it is blank, the summary stands in."""
    is_certain: ClassVar[bool] = True
    """False if Truant cannot tell whether anything went wrong."""
    possible_causes: ClassVar[Collection[str]] = ()
    """What the diagnosis checks: "removal" of the job, its "scheduler", or a run's "lock"."""

    def __init_subclass__(cls, reads: type) -> None:
        # Not frozen: a list makes one for each issue, and freezing would slow that.
        own = fields(dataclass(cls))  # type: ignore[arg-type]
        cls.moments = frozenset(f.name for f in own if f.type in (Moment, Moment | None))
        cls.reads = reads

    @classmethod
    @abstractmethod
    def judge(cls, case: Case[Any]) -> Verdict:
        """The rule: CLEAR, UNKNOWN, or `cls(...).holds(...)`."""

    @abstractmethod
    def explain(self, say: Phrases) -> Explanation:
        """What was expected and what was seen, in words."""

    @abstractmethod
    def holds_under(self, new: Proposal) -> bool:
        """Whether this evidence would still be a problem under the proposed thresholds."""

    def ending(self, facts: Any, anchor: float) -> Ending | None:
        """What ended this problem, going by the TaskFacts or ServiceFacts that now clear it.

        None if nothing in them did. A kind whose rule only good news can clear needs no other.
        `anchor` is the episode's, or 0. Compare with that: stored moments are cut to the second.
        """
        return RECOVERED

    def run(self, as_of: float) -> RunReference | None:
        """The run to show as the cause, if the problem is about one. It held at `as_of`."""
        return None

    def newest_run(self, as_of: float) -> RunReference | None:
        """The same for news of a further occurrence: the run behind the one that came last."""
        return self.run(as_of)

    def ended_at(self, last_start: float | None, last_success: float | None) -> float | None:
        """Which of its task's moments ended the problem, given that a run did."""
        return None

    @property
    def follows_schedule(self) -> bool:
        """Whether a change to the task's schedule ends the problem."""
        return False

    @property
    def unbroken_occurrences(self) -> Collection[str]:
        """The names of those that, if the next verdict shows them too, are still the same ones."""
        return ()

    @property
    def threshold_to_raise(self) -> str | None:
        """The threshold that the "allow longer" page raises, if the kind has one."""
        return None

    def holds(
        self,
        since: float | None,
        anchor: float | None = None,
        latest: float | None = None,
        occurrences: Mapping[str, float] | None = None,
    ) -> Verdict:
        """The verdict that carries this evidence. `Verdict` describes the arguments."""
        details = {}
        for one in fields(self):  # type: ignore[arg-type]
            value = getattr(self, one.name)
            if value or one.default is MISSING:
                details[one.name] = iso(value) if one.name in self.moments else value
        return Verdict(State.HOLDS, anchor, since, latest, details, occurrences or {})

    @classmethod
    def from_details(cls, details: Details) -> Self:
        values = dict(details)
        values.pop(host_clocks.DETAIL, None)
        for name in cls.moments.intersection(details):
            values[name] = from_iso(values[name])
        return cls(**values)
