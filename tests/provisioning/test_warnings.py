"""What `truant apply` accepts, but points out."""

import json
from io import StringIO

import pytest
from django.core.management import call_command

from notifications.models import MaintenanceWindow
from tests.factories import ServiceFactory, TaskFactory
from truant.catalog.models import ReportKey, Task, Team
from truant.catalog.name_hints import unmatched_names

pytestmark = pytest.mark.django_db
CHANNEL = '[[channels]]\nname = "ops"\nkind = "webhook"\nurl = "http://127.0.0.1:1/"\n'
RULE = CHANNEL + '[[rules]]\nname = "r"\nchannels = ["ops"]\n'


@pytest.fixture
def apply(tmp_path):
    def run(toml, *flags):
        (path := tmp_path / "truant.toml").write_text(toml)
        call_command("apply", path, *flags, stdout=(out := StringIO()))
        return out.getvalue()

    return run


@pytest.mark.parametrize(
    ("toml", "hint"),
    [
        (RULE + 'service = "grwoth"', 'no service matches "grwoth" yet. Did you mean "growth"?'),
        (RULE + 'service = "GROW*"', 'no service matches "GROW*" yet. Did you mean "growth"?'),
        (RULE + 'service = "zzz"', 'no service matches "zzz" yet.'),
        (RULE + 'service = "g*h"\ntask = "*:users"\nenvironment = "*"', None),
        (RULE + 'service = "has-a-key"', None),
        (RULE + 'service = "shop"\ntask = "sync:*"', 'no task of "shop" matches "sync:*" yet.'),
        (
            '[[maintenance]]\nname = "w"\nend = 2100-01-01T00:00:00\nenvironment = "prod"',
            'no environment matches "prod" yet. Did you mean "production"?',
        ),
        (
            '[[overrides]]\ntask = "sync:usres"',
            'no task matches "sync:usres" yet. Did you mean "sync:users"?',
        ),
        ('[[overrides]]\ntask = "new"\n[[tasks]]\nservice = "shop"\nname = "new"', None),
    ],
)
def test_a_name_that_matches_nothing_is_pointed_out(apply, toml, hint):
    TaskFactory(name="sync:users", service__name="growth")
    ServiceFactory()
    ReportKey.objects.create(service="has-a-key")
    warnings = json.loads(apply(toml, "--dry-run", "--json"))["warnings"]
    assert [warning.partition("): ")[2] for warning in warnings] == ([hint] if hint else [])


def test_pruning_a_channels_last_rule_says_that_it_gets_nothing(apply):
    assert "Warning" not in apply(CHANNEL) + apply(RULE)
    assert 'Warning: The channel "ops" has no rule left' in apply(CHANNEL, "--prune")
    assert "Warning" not in apply(RULE)


def test_a_slip_at_either_end_of_a_name_is_found_among_many(apply):
    service = ServiceFactory(name="many")
    Task.objects.bulk_create(Task(service=service, name=f"report-{n}-daily") for n in range(600))
    for typed in ("xeport-345-daily", "report-345-dialy"):
        assert 'Did you mean "report-345-daily"?' in apply(f'[[overrides]]\ntask = "{typed}"')


def test_one_exact_name_is_looked_up_and_several_share_one_reading(django_assert_num_queries):
    TaskFactory(name="export")
    row = ("w", MaintenanceWindow(task="export"))
    for rows, is_looked_up in (([row], True), ([row] * 5, False)):
        with django_assert_num_queries(2) as asked:
            assert unmatched_names(rows) == []
        assert ("= 'export'" in asked[-1]["sql"]) is is_looked_up


def test_an_exact_name_counts_only_within_the_rows_services():
    TaskFactory(name="export", service__name="growth")
    team = Team.objects.create(name="sales")
    ServiceFactory(name="shop", environment="staging", team=team)
    for scope in ({"service": "shop"}, {"environment": "staging"}, {"team": team}):
        [hint] = unmatched_names([("w", MaintenanceWindow(task="export", **scope))])
        assert hint.endswith('matches "export" yet.')
