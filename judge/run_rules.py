"""The rules for the kinds that only run and queue reports can show."""

from judge.run_facts import RunFacts
from judge.thresholds import Thresholds
from judge.verdicts import Kind, Verdict


def judge_runs(facts: RunFacts, limits: Thresholds, as_of: float) -> dict[Kind, Verdict]:
    return {}
