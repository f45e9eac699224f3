"""The list of services, and a service's page."""

import re
from datetime import timedelta
from html import unescape

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from issues.retirement import retire_services
from notifications.models import Channel, Rule
from notifications.routing.listeners import Listener, listeners_of
from tests.factories import NOON, TaskFactory, TeamFactory, open_issue
from tests.support.reported_runs import days_ago, report_run
from truant.accounts.access import EVERYTHING, Access
from truant.actors import TRUANT
from truant.catalog.models import Health, Service
from truant.db.models import Lease
from truant.runs.models import Uptime


def task_of(service, environment="prod", **fields):
    row, _ = Service.objects.get_or_create(name=service, environment=environment)
    return TaskFactory(service=row, **{"health": Health.OK} | fields)


def note_a_scan():
    # The scan stays recent for twice as long as it took.
    scan = {"succeeded": timezone.now().timestamp(), "took": 3600}
    Lease.objects.update_or_create(name="scan", defaults=scan)


def test_the_list_puts_problems_first_and_retired_services_last(admin):
    task_of("archive"), task_of("billing"), Service.objects.create(name="empty")
    open_issue(task_of("shop", health=Health.PROBLEM))
    retire_services(Service.objects.filter(name="archive"), timezone.now(), TRUANT)
    note_a_scan()
    rows = admin.get("/services/").context["rows"]
    assert [(one.service.name, one.health_words, issues) for one, issues in rows] == [
        ("shop", "Problem", 1),
        ("billing", "OK", 0),
        ("empty", "Nothing to judge", 0),
        ("archive", "Retired", 0),
    ]
    Lease.objects.all().delete()
    assert admin.get("/services/?q=bill").context["rows"][0][0].health_words == "Unknown"


def test_no_service_is_ok_while_reports_cannot_be_stored(admin):
    service, now = task_of("billing").service, timezone.now().timestamp()
    note_a_scan()
    Uptime.objects.create(began=now - 7200, until=now - 3600)
    assert admin.get("/services/").context["rows"][0][0].health_words == "Unknown"
    assert "Truant cannot see all of it" in admin.get(service.get_absolute_url()).text


def test_a_name_leads_to_the_service_or_to_its_environments(admin):
    staging = task_of("shop", "staging").service
    task_of("shop")
    assert (
        admin.get("/services/?service=shop&environment=staging").url == f"/services/{staging.pk}/"
    )
    assert len(admin.get("/services/?service=shop").context["rows"]) == 2
    assert f'href="/services/{staging.pk}/"' in admin.get("/tasks/").text


@pytest.mark.parametrize(
    ("role", "offers"),
    [("viewer", []), ("responder", ["maintenance"]), ("admin", ["maintenance", "tasks"])],
)
def test_the_page_has_its_own_tasks_and_issues_and_offers_what_the_role_may_do(
    sign_in, role, offers
):
    task = task_of("shop", name="backup")
    issue, elsewhere = open_issue(task), task_of("shop", "staging", name="reindex")
    open_issue(elsewhere)
    page = sign_in(role).get(f"/services/{task.service_id}/")
    assert re.findall(r'href="/issues/(\d+)/"', page.text) == [str(issue.pk)]
    assert ("backup" in page.text, "reindex" in page.text) == (True, False)
    assert f'href="/services/{elsewhere.service_id}/"' in page.text
    assert re.findall(r'href="/(\w+)/new/\?service=shop&amp;environment=prod', page.text) == offers
    assert "No channel gets its problems" in page.text and "team" not in page.text.lower()


def test_its_link_to_the_costs_leaves_out_other_services(admin):
    for service in ("shop", "billing"):
        report_run(service, days_ago(1), service=service)
    page = admin.get(f"/services/{Service.objects.get(name='shop').pk}/").text
    link = unescape(re.search(r'href="(/costs/\?[^"]+)"', page)[1])
    costs = admin.get(f"{link}&since={NOON.date() - timedelta(days=2)}&until={NOON.date()}")
    assert [labels.service for labels, *_ in costs.context["lines"]] == ["shop"]


def test_a_retired_service_can_be_brought_back_from_its_page(admin):
    path = f"/services/{task_of('shop').service_id}/"
    assert "Un-retire" in admin.post(f"{path}retire/", follow=True).text
    assert admin.post(f"{path}unretire/").url == path
    assert Service.objects.get().retired_at is None


def test_neither_page_costs_a_query_for_each_row(admin):
    def cost_after_adding(numbers):
        for number in numbers:
            open_issue(task_of("shop", name=f"task-{number}"))
            open_issue(task_of("shop", f"env-{number}"))
        with CaptureQueriesContext(connection) as queries:
            admin.get("/services/"), admin.get(f"/services/{shop.pk}/")
        return len(queries)

    shop = task_of("shop").service
    assert cost_after_adding([0]) == cost_after_adding([1, 2, 3])


@pytest.mark.parametrize(
    ("rule", "hears"),
    [
        ({"service": "sh*"}, "Every problem"),
        ({"service": "billing"}, None),
        ({"environment": "staging"}, None),
        ({"task": "sync-*", "min_severity": "critical"}, "Critical problems of sync-*"),
        ({"after": 900}, "Problems that nobody acknowledges in 15 minutes"),
    ],
)
def test_who_is_told_follows_the_rules(db, rule, hears):
    channel = Channel.objects.create(name="pager", kind="email", has_had_rule=True)
    Rule.objects.create(name="rule", **rule).channels.add(channel)
    audience = listeners_of(task_of("shop").service, EVERYTHING)
    assert audience == ([Listener("pager", (hears,))] if hears else [])


def test_a_member_learns_the_names_of_only_their_own_channels(db):
    own, other = TeamFactory(name="own"), TeamFactory(name="other")
    for name, team in {"ours": own, "theirs": other, "shared": None}.items():
        Channel.objects.create(name=name, kind="email", team=team)
    service = task_of("shop", channel_ids=[]).service
    service.team = own
    names = [one.name for one in listeners_of(service, Access.of_team(own))]
    assert names == ["ours", "Channels of the instance"]
