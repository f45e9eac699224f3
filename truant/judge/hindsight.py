"""Judges problems that were already over when Truant first looked at them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from truant.judge.evidence import Case, Phrases
from truant.judge.facts import PastStreak, TaskFacts
from truant.judge.kinds import Kind, unexpected, unusual
from truant.judge.lanes import place_in_words, place_of
from truant.judge.thresholds import Thresholds
from truant.judge.times import DAY
from truant.judge.verdicts import State, Verdict


@dataclass(frozen=True, slots=True)
class PastEpisode:
    kind: Kind
    source: str
    verdict: Verdict
    """The one that Truant would have reached just before the good run."""
    what_went_wrong: str
    """Follows "It", as in "It failed twice in a row"."""
    lane: str
    """In words, as in "on host a". Blank for the task as a whole."""
    recovered_at: float
    new_runs: frozenset[str]
    """The ids of those of its runs that no evaluation had seen."""
    skipped: float = 0
    """Seconds that Truant's clock has skipped since its last run, and that add no age."""

    def is_news(self, now: float) -> bool:
        return now - self.skipped - (self.verdict.latest or 0) <= DAY

    def in_words(self, now: float, earlier_episodes: int = 0) -> str:
        where = f" {self.lane}".rstrip()
        when = f"{Phrases(now - self.skipped).age(self.verdict.latest or now)} ago"
        text = f"It {self.what_went_wrong}{where}, {when}, and has recovered"
        if not earlier_episodes:
            return text
        before = "once" if earlier_episodes == 1 else f"{earlier_episodes:,} times"
        return f"{text}. The same had happened {before} before"


def past_episodes(
    source: str, streaks: Iterable[PastStreak], limits: Thresholds, resolved_at: float
) -> Iterator[PastEpisode]:
    """The streaks that reach the threshold, and that nobody has been told of.

    One that had reached it when Truant last looked is already an issue. It is news again only if
    it failed once more after `resolved_at`, when a person resolved that issue.
    """
    for streak in streaks:
        facts = TaskFacts(streak.recovered_at, failures=streak.failures)
        verdict = Kind.FAILING.evidence.judge(Case(facts, limits, facts.as_of))
        was_told = streak.seen_before >= limits.failure_threshold
        if verdict.state is State.HOLDS and (not was_told or (verdict.latest or 0) > resolved_at):
            last = streak.failures
            yield PastEpisode(
                *(Kind.FAILING, source, verdict),
                what_went_wrong=f"failed {Phrases(facts.as_of).times(last.count)}",
                lane=place_in_words(place_of(last.host, last.partition, last.schedule)),
                recovered_at=streak.recovered_at,
                new_runs=streak.new_runs,
                skipped=streak.skipped,
            )


def past_episodes_of_metrics(
    source: str, facts: TaskFacts, limits: Thresholds
) -> Iterator[PastEpisode]:
    """Successes with wrong metrics that a good one followed before any was judged."""
    for evidence in (unexpected.Evidence, unusual.Evidence):
        for streak in evidence.streaks(facts, limits):
            if streak.ended_by and streak.is_new:
                verdict = evidence.verdict_on([streak], limits)
                wrong = evidence.of_streak(streak, limits).explain(Phrases(facts.as_of)).seen
                times = Phrases(facts.as_of).times(len(streak.run_ids))
                yield PastEpisode(
                    *(Kind(evidence.kind), source, verdict),
                    what_went_wrong=f"{evidence.what_went_wrong} {times} ({wrong})",
                    lane=place_in_words(streak.last.place),
                    recovered_at=streak.ended_by.finished,
                    new_runs=frozenset(streak.run_ids),
                )
