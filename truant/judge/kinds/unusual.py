"""A success lies far outside all that its task has done."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

from truant.judge.endings import RECOVERED, Ending, Reason, done_by
from truant.judge.evidence import Explanation, Phrases, Proposal
from truant.judge.facts import TaskFacts
from truant.judge.kinds.metric_evidence import MetricEvidence
from truant.judge.metrics import names
from truant.judge.metrics.assertions import parse_assertion
from truant.judge.metrics.measured import MeasuredRun, Values, WrongStreak
from truant.judge.metrics.names import reading_in_words, value_in_words
from truant.judge.thresholds import Thresholds
from truant.judge.verdicts import CLEAR, State, Verdict

# In a small batch, a high `failed_ratio` is a matter of chance.
_LEAST_ITEMS_FAILED = 20


class Evidence(MetricEvidence, reads=TaskFacts):
    usual_low: float
    usual_high: float
    other_metrics: Sequence[str] = ()
    """Those that were unusual in the same run."""

    kind = "unusual"
    what_went_wrong = "was unusual"
    finding = "It succeeded, but the run was unlike its earlier ones."
    resolved_until = "another run is unusual"
    repeats_reopen = True
    advice = "Read the run's output and check its input. If this is right, accept the new level."

    @classmethod
    def wrong_metrics(
        cls, run: MeasuredRun, streak: WrongStreak | None, limits: Thresholds
    ) -> Values | None:
        wrong = {name: run.metrics[name] for name in run.usual if _is_unusual(run, name)}
        if wrong and all(_breaks_a_threshold(name, wrong[name], limits) for name in wrong):
            return None
        # A run by hand, such as a backfill, may be of any size. It can only bring good news.
        if wrong and run.is_ad_hoc:
            return None
        # Nor does a run show that all is well by not reporting the metric any more.
        if streak and not wrong and streak.wrong.keys().isdisjoint(run.metrics):
            return None
        return wrong

    @classmethod
    def of_streak(cls, streak: WrongStreak, limits: Thresholds) -> Self:
        run = streak.last
        # What the job chose to report says the most, and the duration the least.
        order = (names.ITEMS_PROCESSED, names.FAILED_RATIO, names.ITEMS_TOTAL, names.DURATION)
        metric, *others = sorted(streak.wrong, key=lambda n: (n in order and order.index(n) + 1, n))
        usual, value = run.usual[metric], streak.wrong[metric]
        low = usual.low if (value or 0) < usual.low else usual.low_on_such_days
        bounds = replace(usual, low=low).rounded
        return cls(metric, value, run.finished, run.run_id, *bounds, others)

    @classmethod
    def when_clear(cls, facts: TaskFacts) -> Verdict:
        for run in facts.measured.wrong_before.get(cls.kind, ()) if facts.measured else ():
            for name, usual in run.usual.items():
                for band in usual.allowed:
                    if band.accepted_by is not None and band.holds(run.metrics[name] or 0):
                        what = "The new level was accepted"
                        ending = done_by(band.accepted_by, Reason.THRESHOLD_CHANGED, what)
                        return Verdict(State.CLEAR, ending=ending)
        return CLEAR

    def ending(self, facts: TaskFacts, anchor: float) -> Ending | None:
        ending = super().ending(facts, anchor)
        # A later run is a good one only if it had a range to be compared with.
        runs = facts.measured.runs if facts.measured else ()
        is_good = any(
            self.metric in run.usual and not _is_unusual(run, self.metric) for run in runs
        )
        return None if ending is RECOVERED and not is_good else ending

    def explain(self, say: Phrases) -> Explanation:
        bounds = (value_in_words(self.metric, one) for one in (self.usual_low, self.usual_high))
        usual = " to ".join(dict.fromkeys(bounds))
        detail = f"usually {usual}"
        if self.other_metrics:
            detail += f". Unusual too: {', '.join(self.other_metrics)}"
        seen = self.in_its_lanes(reading_in_words(self.metric, self.value or 0), detail)
        return Explanation(f"{self.metric} near its usual {usual}", seen)

    def holds_under(self, new: Proposal) -> bool:
        return new.limits.learn_ranges


def _is_unusual(run: MeasuredRun, name: str) -> bool:
    value, usual = run.metrics.get(name), run.usual[name]
    if value is None or not usual.is_unusual(value):
        return False
    if name == names.FAILED_RATIO:
        failed = run.metrics.get(names.ITEMS_FAILED)
        return failed is None or failed >= _LEAST_ITEMS_FAILED
    if name == names.DURATION and value > usual.high:
        # A long run is explained if it had much more work to do.
        others = (other for other in run.usual if other not in (name, names.FAILED_RATIO))
        return not any((run.metrics.get(n) or 0) > 2 * run.usual[n].high for n in others)
    return True


def _breaks_a_threshold(name: str, value: float | None, limits: Thresholds) -> bool:
    """If so, another kind of issue tells of it, on the terms that a person chose."""
    if name == names.DURATION and (value or 0) < (limits.min_duration or 0):
        return True
    if name == names.ITEMS_PROCESSED and value == 0 and limits.no_work_threshold:
        return True
    assertions = map(parse_assertion, limits.expect or ())
    return any(one.metric == name and not one.is_kept_by(value) for one in assertions)
