"""A success broke one of the task's assertions, or lacks the metric that one is about."""

from collections.abc import Sequence
from typing import Self

from truant.judge.evidence import Explanation, Phrases, Proposal
from truant.judge.facts import TaskFacts
from truant.judge.kinds.metric_evidence import MetricEvidence
from truant.judge.metrics.assertions import Assertion, parse_assertion
from truant.judge.metrics.measured import MeasuredRun, Values, WrongStreak
from truant.judge.metrics.names import reading_in_words
from truant.judge.thresholds import Thresholds


class Evidence(MetricEvidence, reads=TaskFacts):
    assertions: Sequence[str]
    """Those that the run broke. `metric` and `value` are of the first."""

    kind = "unexpected"
    what_went_wrong = "broke an assertion"
    finding = "It succeeded, but broke an assertion about its metrics."
    resolved_until = "another run breaks an assertion"
    repeats_reopen = True
    advice = "Read the run's output and check its input. If the run is fine, change `expect`."

    @classmethod
    def wrong_metrics(
        cls, run: MeasuredRun, streak: WrongStreak | None, limits: Thresholds
    ) -> Values:
        return {one.metric: run.metrics.get(one.metric) for one in _broken(run, limits)}

    @classmethod
    def of_streak(cls, streak: WrongStreak, limits: Thresholds) -> Self:
        run, broken = streak.last, _broken(streak.last, limits)
        metric, texts = broken[0].metric, [one.text for one in broken]
        return cls(metric, run.metrics.get(metric), run.finished, run.run_id, texts)

    def explain(self, say: Phrases) -> Explanation:
        seen = f"Reported no {self.metric}"
        if self.value is not None:
            seen = reading_in_words(self.metric, self.value)
        first, *others = self.assertions
        detail = f"expected {first}" + f". It also broke {', '.join(others)}" * bool(others)
        expected = f"Each success has {' and '.join(self.assertions)}"
        return Explanation(expected, self.in_its_lanes(seen, detail))

    def holds_under(self, new: Proposal) -> bool:
        return any(_broken(MeasuredRun.from_stored(run), new.limits) for run in self.runs)


def _broken(run: MeasuredRun, limits: Thresholds) -> list[Assertion]:
    return [
        assertion
        for assertion in map(parse_assertion, limits.expect or ())
        if run.has_all_metrics or assertion.metric in run.metrics
        if not assertion.is_kept_by(run.metrics.get(assertion.metric))
    ]
