"""The judge's entry points, which run the rule of each kind of issue on the facts that it reads."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from truant.judge.clocks import host_clocks
from truant.judge.evidence import Case
from truant.judge.facts import ServiceFacts, TaskFacts
from truant.judge.inputs import InputFacts
from truant.judge.kinds import Kind
from truant.judge.run_facts import NOTHING_MORE, QueueFacts, RunFacts
from truant.judge.thresholds import Thresholds
from truant.judge.verdicts import CLEAR, UNKNOWN, State, Verdict

_RULES: dict[type, dict[Kind, Callable[[Case[Any]], Verdict]]] = {
    facts: {kind: kind.evidence.judge for kind in Kind if kind.evidence.reads is facts}
    for facts in (ServiceFacts, TaskFacts, RunFacts, QueueFacts, InputFacts)
}
_RUNS_CLEAR = dict.fromkeys(_RULES[RunFacts], CLEAR)


class Verdicts(dict[Kind, Verdict]):
    """One source's verdicts on one task or service."""

    changes_at = math.inf
    """With the same facts and thresholds, they stay the same until this moment has passed."""


def judge_service(facts: ServiceFacts, limits: Thresholds) -> Verdicts:
    return _judge(ServiceFacts, Case(facts, limits, facts.as_of), Verdicts())


def judge_task(
    facts: TaskFacts, limits: Thresholds, stopped: bool = False, back_since: float | None = None
) -> Verdicts:
    """`stopped` and `back_since` describe the scheduler of the task's service."""
    runs, now = facts.runs, facts.as_of
    verdicts = _judge(TaskFacts, Case(facts, limits, now, stopped, back_since), Verdicts())
    if runs is None:
        return verdicts
    if runs is NOTHING_MORE:  # Most healthy tasks. With no run facts, no rule for them can hold.
        verdicts.update(_RUNS_CLEAR)
    elif runs.queue is None:
        _judge(RunFacts, Case(runs, limits, now, stopped, back_since), verdicts)
    elif is_silent(runs.queue, limits, now):
        verdicts.update(dict.fromkeys(_RULES[QueueFacts], UNKNOWN))
    else:
        falls_silent = runs.queue.reported_at + limits.silent_after
        _judge(QueueFacts, Case(runs.queue, limits, now, changes_at=falls_silent), verdicts)
    if facts.wrong_clocks:
        _name_clocks(verdicts, facts.wrong_clocks)
    return verdicts


def judge_inputs(facts: InputFacts, limits: Thresholds, now: float) -> Verdicts:
    return _judge(InputFacts, Case(facts, limits, now), Verdicts())


def by_kind(verdicts: Mapping[str, Verdicts]) -> dict[Kind, dict[str, Verdict]]:
    """Turns verdicts by source and then kind into verdicts by kind and then source."""
    turned: dict[Kind, dict[str, Verdict]] = defaultdict(dict)
    for source, kinds in verdicts.items():
        for kind, verdict in kinds.items():
            turned[kind][source] = verdict
    return turned


def is_silent(queue: QueueFacts, limits: Thresholds, now: float) -> bool:
    """Whether the queue's last report is too old to judge it by."""
    return now > queue.reported_at + limits.silent_after


def is_retired(facts: TaskFacts, limits: Thresholds) -> bool:
    """Whether the task has been off its scheduler's list for long enough to stop judging it."""
    left = facts.unlisted_since
    return left is not None and facts.as_of - left > limits.retire_after


def _name_clocks(verdicts: Verdicts, words: str) -> None:
    for kind, verdict in verdicts.items():
        if verdict.state is State.HOLDS:
            verdicts[kind] = replace(
                verdict, details={**verdict.details, host_clocks.DETAIL: words}
            )


def _judge(reads: type, case: Case[Any], verdicts: Verdicts) -> Verdicts:
    """Adds to `verdicts` in place, which is quicker than building and merging dictionaries."""
    for kind, rule in _RULES[reads].items():
        verdicts[kind] = rule(case)
    if case.changes_at < verdicts.changes_at:
        verdicts.changes_at = case.changes_at
    return verdicts
