from fnmatch import fnmatchcase

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from truant.judge.facts import ServiceKey, TaskKey
from truant.judge.patterns import matches
from truant.judge.policy import OverrideRule, Policy

OVERRIDES = [
    OverrideRule("sync:*", thresholds={"failure_threshold": 3}, id=1),
    OverrideRule("*:orders", thresholds={"missed_after": 900}, id=2),
    OverrideRule("sync:orders", thresholds={"overrun_after": 60}, id=3),
    OverrideRule("sync:orders", service="billing", id=4),
    OverrideRule("*", environment="staging", thresholds={"scheduler_stopped_after": 600}, id=5),
    OverrideRule("mail*", service="shop", environment="staging", id=6),
]
POLICY = Policy({"missed_after": 120}, OVERRIDES)


@pytest.mark.parametrize(
    ("key", "winner"),
    [
        (("shop", "production", "sync:orders"), 3),
        (("billing", "production", "sync:orders"), 4),
        (("shop", "production", "sync:big:orders"), 1),
        (("shop", "production", "ship:orders"), 2),
        (("shop", "staging", "mail"), 5),
        (("shop", "production", "mail"), None),
        (("shop", "production", "Sync:stock"), None),
    ],
)
def test_an_exact_name_wins_and_then_the_first_pattern(key, winner):
    override = POLICY.for_task(TaskKey(*key)).override
    assert (override and override.id) == winner


def test_one_override_wins_whole_and_the_rest_comes_from_the_defaults():
    limits = POLICY.for_task(TaskKey("shop", "production", "sync:orders")).thresholds
    assert (limits.overrun_after, limits.missed_after, limits.failure_threshold) == (60, 120, 1)


def test_an_override_beats_a_tasks_own_thresholds_which_beat_the_defaults():
    own = {"overrun_after": 5, "missed_after": 7}
    limits = POLICY.for_task(TaskKey("shop", "production", "sync:orders"), own).thresholds
    assert (limits.overrun_after, limits.missed_after) == (60, 7)


def test_a_service_takes_its_thresholds_from_an_override_of_all_its_tasks():
    assert POLICY.for_service(ServiceKey("shop", "staging")).scheduler_stopped_after == 600
    assert POLICY.for_service(ServiceKey("shop", "production")).scheduler_stopped_after == 180


@pytest.mark.parametrize(
    ("pattern", "name", "fits"),
    [
        ("a?c*", "abc", False),
        ("[a]*", "[a] job", True),
        ("App\\Jobs\\*", "App\\Jobs\\Sync", True),
        ("a.*", "abc", False),
        ("a*b*b", "abb", True),
        ("a*a", "a", False),
        ("*", "two\nlines", True),
        ("*a" * 40 + "b", "a" * 500, False),
    ],
)
def test_a_star_is_the_only_wildcard(pattern, name, fits):
    assert matches(pattern, name) is fits


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.lists(st.text("ab*", max_size=6).filter(lambda text: "*" in text), max_size=8),
    st.text("ab", max_size=6),
)
def test_the_winner_is_the_first_pattern_that_a_shell_would_match(patterns, name):
    policy = Policy({}, [OverrideRule(pattern) for pattern in patterns])
    winner = policy.for_task(TaskKey("shop", "production", name)).override
    assert (winner and winner.task) == next((p for p in patterns if fnmatchcase(name, p)), None)
