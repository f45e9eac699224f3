"""A run started while a task that it runs after was missed, failing or still at its due run."""

from collections.abc import Mapping
from dataclasses import replace

from truant.judge.endings import RECOVERED, Reason
from truant.judge.evidence import (
    Case,
    Explanation,
    IssueEvidence,
    Moment,
    Phrases,
    Proposal,
    RunReference,
)
from truant.judge.inputs import InputFacts, Readiness, Start, is_unnamed
from truant.judge.verdicts import CLEAR, Verdict, cleared

_MOST_NAMED = 3
_RAN_ON_GOOD_INPUT = cleared(RECOVERED.reason, RECOVERED.note)
_WAS_READY = cleared(Reason.LAPSED, "Later reports show that its input was ready after all")
_NOT_AWAITED = cleared(
    Reason.LAPSED, "The task that it ran after is retired, disabled or no longer in its `after`"
)


class Evidence(IssueEvidence, reads=InputFacts):
    started_at: Moment
    upstreams: Mapping[str, str]
    """The state of each task that was not ready, by its name."""
    other_team: bool = False
    """A task of another team was not ready. Nothing more is stored of it: members read this."""
    run_id: str = ""

    finding = "It started before its input was ready."
    resolved_until = "it next starts on stale input"
    repeats_reopen = True
    advice = (
        "Treat what this run produced as out of date. Once the task that it runs after has "
        "succeeded, run it again: that clears this. If it happens often, schedule it later."
    )

    @classmethod
    def judge(cls, case: Case[InputFacts]) -> Verdict:
        """It holds from a start on stale input until a run that started on none has succeeded."""
        facts, stale, cured_at = case.facts, [], 0.0
        for start in facts.starts:
            if cured_at and start.at <= facts.seen_until:
                break
            doubts = [one.certain_at for one in start.inputs.values() if one.readiness.is_stale]
            if doubts and case.passed(min(doubts)):
                stale.append(start)
            elif start.succeeded and not doubts:
                if stale:
                    break
                cured_at = cured_at or start.at
        held = cls.from_details(facts.held) if facts.held else None
        if held and cured_at >= held.started_at + 1:  # Stored moments are cut to the second.
            return _RAN_ON_GOOD_INPUT
        if stale and not (held and (cured_at or stale[0].at < held.started_at)):
            verdict = cls._of(stale[0], case).holds(since=stale[-1].at, latest=stale[0].at)
            return replace(verdict, ending=RECOVERED) if cured_at else verdict
        return held._upheld(facts) if held else CLEAR

    @classmethod
    def _of(cls, start: Start, case: Case[InputFacts]) -> "Evidence":
        states = {
            name: one.readiness.value
            for name, one in start.inputs.items()
            if one.readiness.is_stale and case.passed(one.certain_at)
        }
        named = {name: state for name, state in states.items() if not is_unnamed(name)}
        return cls(start.at, named, len(named) < len(states), start.run_id)

    def _upheld(self, facts: InputFacts) -> Verdict:
        """The facts no longer show the problem. Metrics forget, so that alone does not end it."""
        inputs = facts.held_inputs or {}
        # A task that has since moved to another team has lost its name.
        has_lost_name = self.other_team or not inputs.keys() >= self.upstreams.keys()
        blamed = {
            name: one
            for name, one in inputs.items()
            if name in self.upstreams or (has_lost_name and is_unnamed(name))
        }
        doubtful = [name for name, one in blamed.items() if one.readiness is not Readiness.READY]
        if not doubtful:
            return _WAS_READY if blamed else _NOT_AWAITED
        named = {name: self.upstreams[name] for name in doubtful if name in self.upstreams}
        evidence = type(self)(self.started_at, named, len(named) < len(doubtful), self.run_id)
        return evidence.holds(since=self.started_at)

    def run(self, as_of: float) -> RunReference:
        return RunReference.started_at(self.started_at + 1, self.run_id)

    def explain(self, say: Phrases) -> Explanation:
        causes = [f"{name} was {state}" for name, state in sorted(self.upstreams.items())]
        if len(causes) > _MOST_NAMED:
            causes[_MOST_NAMED - 1 :] = [f"{len(causes) - _MOST_NAMED + 1} others were not ready"]
        causes += ["a task of another team was not ready"] * self.other_team
        started = say.tense(f"Started {say.age(self.started_at)} ago,", "Started")
        seen = f"{started} while {' and '.join(causes)}"
        return Explanation("It starts only once the tasks that it runs after have succeeded", seen)

    def holds_under(self, new: Proposal) -> bool:
        return True
