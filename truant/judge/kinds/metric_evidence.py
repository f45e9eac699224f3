"""What the kinds of issue that are about a success's metrics have in common."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import field
from functools import partial
from typing import Any, ClassVar, Self

from truant.judge.endings import RECOVERED, Ending, end_in_lanes
from truant.judge.evidence import Case, IssueEvidence, Moment, RunReference
from truant.judge.facts import Place, TaskFacts
from truant.judge.hosts import MAX_LANES
from truant.judge.lanes import place_in_words, places_in_words
from truant.judge.metrics.measured import MeasuredRun, Values, WrongStreak, wrong_streaks
from truant.judge.thresholds import Thresholds
from truant.judge.verdicts import CLEAR, Verdict


class MetricEvidence(IssueEvidence, reads=TaskFacts):
    """Its fields, but for the last two, are about the latest run that was wrong."""

    metric: str
    value: float | None
    succeeded_at: Moment
    run_id: str
    lanes: Sequence[Place] = field(default=(), kw_only=True)
    runs: Sequence[Mapping[str, Any]] = field(default=(), kw_only=True)
    """The latest of each lane that is wrong, as `WrongStreak.stored` gives them."""

    kind: ClassVar[str]
    what_went_wrong: ClassVar[str]
    """Follows "It", as in "It broke an assertion"."""

    @classmethod
    @abstractmethod
    def wrong_metrics(
        cls, run: MeasuredRun, streak: WrongStreak | None, limits: Thresholds
    ) -> Values | None:
        """See `Check`."""

    @classmethod
    @abstractmethod
    def of_streak(cls, streak: WrongStreak, limits: Thresholds) -> Self:
        """The evidence, without its `lanes` and `runs`."""

    @classmethod
    def judge(cls, case: Case[TaskFacts]) -> Verdict:
        if (measured := case.facts.measured) is None:
            return CLEAR
        newest = max((run.finished for run in measured.runs), default=0)

        def has_vanished(run: MeasuredRun) -> bool:
            could_have = run.may_vanish and run.finished < newest
            return could_have and case.passed(run.finished + case.limits.streak_lookback)

        streaks = cls.streaks(case.facts, case.limits)
        going_on = [one for one in streaks if not (one.ended_by or has_vanished(one.last))]
        return cls.verdict_on(going_on, case.limits) if going_on else cls.when_clear(case.facts)

    @classmethod
    def when_clear(cls, facts: TaskFacts) -> Verdict:
        return CLEAR

    @classmethod
    def streaks(cls, facts: TaskFacts, limits: Thresholds) -> list[WrongStreak]:
        if (measured := facts.measured) is None:
            return []
        before = measured.wrong_before.get(cls.kind, ())
        return list(wrong_streaks(measured.runs, before, partial(cls.wrong_metrics, limits=limits)))

    @classmethod
    def verdict_on(cls, streaks: list[WrongStreak], limits: Thresholds) -> Verdict:
        streaks = sorted(streaks, key=lambda streak: -streak.last.finished)[:MAX_LANES]
        evidence = cls.of_streak(streaks[0], limits)
        evidence.lanes = [streak.last.place for streak in streaks if streak.last.place]
        evidence.runs = [streak.stored() for streak in streaks]
        began = {place_in_words(streak.last.place): streak.since for streak in streaks}
        since = min(began.values())
        return evidence.holds(since, since, streaks[0].last.finished, began)

    def ending(self, facts: TaskFacts, anchor: float) -> Ending | None:
        if facts.lanes and (ending := end_in_lanes(getattr(facts.lanes, self.kind))):
            return ending
        runs = facts.measured.runs if facts.measured else ()
        wrong = [MeasuredRun.from_stored(stored) for stored in self.runs]
        later = (r for r in runs for w in wrong if r.lane == w.lane and _replaces(r, w))
        return RECOVERED if any(later) else None

    def run(self, as_of: float) -> RunReference:
        # `succeeded_at` is cut to the second, and a run may have begun within that second.
        return RunReference(self.succeeded_at + 1, self.run_id, "succeeded")

    def in_its_lanes(self, seen: str, detail: str) -> str:
        """Such as "3 rows on host a; usually 900. Also on host b"."""
        own = self.runs[0]["place"] if self.runs else {}
        others = places_in_words([place for place in self.lanes if place != own])
        seen = f"{seen} {place_in_words(own)}".rstrip()
        return f"{seen}; {detail}{others and f'. Also {others}'}"


def _replaces(run: MeasuredRun, wrong: MeasuredRun) -> bool:
    """Whether it is a later run, or the same one with other values than it was judged by."""
    differs = any(run.metrics.get(name) != value for name, value in wrong.metrics.items())
    return run.finished > wrong.finished or (run.finished == wrong.finished and differs)
