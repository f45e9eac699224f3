import json
from datetime import timedelta
from io import StringIO

import pytest
import time_machine
from django.core.management import CommandError, call_command

from issues.models import Issue
from tests.factories import NOON, ServiceFactory, TaskFactory, open_issue
from truant.catalog.models import Service, Task
from truant.judge.kinds import Kind

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def _at_noon():
    with time_machine.travel(NOON, tick=False):
        yield


def run(*args):
    out = StringIO()
    call_command(*map(str, args), stdout=out, stderr=StringIO())
    return out.getvalue()


def listed(*flags):
    return [issue["id"] for issue in json.loads(run("issues", "--json", *flags))]


def test_the_list_is_of_open_issues_worst_and_oldest_first():
    newer, ignored = open_issue(), open_issue()
    older = open_issue(began=NOON - timedelta(days=1))
    critical = open_issue(ServiceFactory(name="billing"), Kind.SCHEDULER_STOPPED)
    run("issue", "ignore", ignored.pk)
    assert listed() == [critical.pk, older.pk, newer.pk]
    assert listed("--status", "ignored") == [ignored.pk]
    assert len(listed("--status", "all")) == 4
    assert listed("--service", "billing") == [critical.pk]


def test_the_list_costs_no_query_per_issue(django_assert_max_num_queries):
    for number in range(6):
        open_issue(TaskFactory(service__name=f"service-{number}"))
    with django_assert_max_num_queries(3):
        assert len(listed()) == 6


def test_a_name_cannot_act_on_the_terminal():
    issue = open_issue(TaskFactory(name="a\x1b[2J\nb"))
    for output in (run("issues"), run("issue", "show", issue.pk), run("issue", "ignore", issue.pk)):
        assert r"a\x1b[2J\nb" in output


def test_triage_is_recorded_with_who_and_why():
    pk = open_issue().pk
    assert "is now resolved by Night shift" in run(
        "issue", "resolve", pk, "--by", "Night shift", "--note", "fixed"
    )
    assert "was already resolved" in run("issue", "resolve", pk)
    run("issue", "comment", pk, "--by", "Night shift", "--note", "for good")
    run("issue", "reopen", pk, "--by", "Night shift")
    shown = json.loads(run("issue", "show", pk, "--json"))
    assert [(e["action"], e["by"], e["note"]) for e in shown["history"][1:]] == [
        ("resolved", "Night shift", "fixed"),
        ("commented", "Night shift", "for good"),
        ("reopened", "Night shift", ""),
    ]


@pytest.mark.parametrize(
    "flags", [("--for", "4h"), ("--until", "2027-03-01T16:00Z"), ("--until", "2027-03-01 17:00")]
)
def test_a_snooze_ends_when_asked(flags, settings):
    settings.TIME_ZONE = "Europe/Berlin"
    [shown] = json.loads(run("issue", "snooze", open_issue().pk, *flags, "--json"))
    assert (shown["status"], shown["snoozed_until"]) == ("snoozed", "2027-03-01T16:00:00Z")


@pytest.mark.parametrize(
    ("verb", "more", "cause"),
    [
        ("resolve", [10**30], f"no issue {10**30}"),
        ("snooze", ["--for", "soon"], "not a duration"),
        ("snooze", ["--until", "2020-01-01"], "in the future"),
        ("comment", ["--note", " "], "needs some text"),
        ("ignore", ["--by", "x" * 300], "--by"),
    ],
)
def test_a_refused_action_changes_no_issue(verb, more, cause):
    with pytest.raises(CommandError, match=cause):
        run("issue", verb, open_issue().pk, *more)
    assert Issue.objects.get().history.count() == 1


def test_a_service_is_retired_in_one_environment_or_in_all():
    live, staging = (open_issue(TaskFactory(service__environment=e)) for e in ("live", "staging"))
    run("service", "retire", "shop", "--environment", "staging")
    assert listed() == [live.pk]
    assert run("service", "retire", "shop").splitlines() == [
        "shop (live) is now retired.",
        "shop (staging) was already retired.",
    ]
    assert listed("--status", "resolved") == [live.pk, staging.pk]


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["service", "retire", "shpo"], 'Did you mean "shop"'),
        (["service", "retire", ""], "no service"),
        (["service", "retire", "shop", "--environment", ""], "no environment"),
        (["task", "retire", "mial", "--service", "shop"], 'Did you mean "mail"'),
        (["task", "retire", "mail"], "in 2 services"),
    ],
)
def test_an_unclear_name_retires_nothing(args, cause):
    for service in ("shop", "billing"):
        TaskFactory(name="mail", service__name=service)
    with pytest.raises(CommandError, match=cause):
        run(*args)
    assert Task.objects.filter(retired_at=None).count() == 2
    assert Service.objects.filter(retired_at=None).count() == 2


def test_a_task_is_retired_alone():
    gone, kept = open_issue(), open_issue()
    assert "is now retired" in run("task", "retire", gone.task.name)
    assert listed() == [kept.pk]


def test_the_real_command_says_when_it_is_blind_and_fails_without_a_traceback(truant):
    result = truant.run("issues")
    assert (result.stdout, "Truant is blind" in result.stderr) == ("No open issues.\n", True)
    assert "There is no issue 7" in truant.run("issue", "show", 7, expect=1).stderr
