"""Status links: their page and badges, who may make one, and the series for each service."""

import json
import logging
from io import StringIO
from urllib.parse import urlsplit
from xml.etree import ElementTree

import pytest
from django.core.management import CommandError, call_command
from django.db import OperationalError, connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from prometheus_client.parser import text_string_to_metric_families

from dashboard.server.logs.redaction import RedactingFormatter
from issues.models import BlindSpot, Issue
from issues.spots import FULL, REFUSED, topic_of
from tests.dashboard.callers import Caller, signed_in, user_in
from tests.factories import NOON, ServiceFactory, TaskFactory, TeamFactory, member_of, open_issue
from tests.support.timeline import Timeline, at
from truant.accounts.teams import save_teams
from truant.actors import TRUANT
from truant.catalog.audit.entries import AuditEntry
from truant.catalog.models import Service, StatusLink, Task
from truant.db.models import Lease
from truant.judge.kinds import Kind

ENDINGS = ("", "badge.svg", "badge.json")
ADMIN = "/admin/catalog/statuslink/"


@pytest.fixture(autouse=True)
def _just_scanned(db, time_machine):
    time_machine.move_to(NOON, tick=False)
    Lease.objects.update_or_create(name="scan", defaults={"succeeded": NOON.timestamp()})


def share(*arguments):
    call_command("share", *arguments, stdout=(out := StringIO()), stderr=StringIO())
    return out.getvalue().strip()


def link_to(*arguments):
    return urlsplit(share("create", *arguments)).path


def status_of(link):
    return Client().get(f"{link}badge.json").json()["status"]


def spot(topic, **fields):
    return BlindSpot.objects.create(topic=topic, text="why", since=NOON, **fields)


def shop():
    return Service.objects.get(name="shop")


def snoozed_stop():
    open_issue(shop(), Kind.SCHEDULER_STOPPED)
    Issue.objects.update(status="snoozed", snoozed_until=NOON)


CHANGES = {
    "nothing": (lambda: None, "ok"),
    "a problem": (lambda: TaskFactory(health="problem"), "problem"),
    "a stopped scheduler, snoozed": (snoozed_stop, "problem"),
    "a new task": (lambda: TaskFactory(health="waiting"), "ok"),
    "only new tasks": (lambda: Task.objects.update(health="waiting"), "waiting"),
    "an unknown task": (lambda: TaskFactory(health="unknown"), "unknown"),
    "a silent service": (lambda: open_issue(shop(), Kind.SERVICE_SILENT), "unknown"),
    "only disabled tasks": (lambda: Task.objects.update(health="disabled"), "unknown"),
    "a retired service": (lambda: Service.objects.update(retired_at=NOON), "unknown"),
    "an overdue scan": (lambda: Lease.objects.update(succeeded=1), "unknown"),
    "refused reports": (lambda: spot("refused:shop", service=shop()), "unknown"),
    "a crashed source": (lambda: spot("source:reports"), "unknown"),
    "unwatched metrics": (lambda: (spot("x"), TaskFactory(sources="gauges")), "unknown"),
    "a connection that it does not use": (lambda: spot("connection:1", store="prom"), "ok"),
    "another's blind spot": (lambda: spot("refused:x", service=ServiceFactory(name="x")), "ok"),
    "another's problem": (lambda: TaskFactory(service__name="x", health="problem"), "ok"),
}
WORDS = {
    "ok": ("All is well", "OK"),
    "problem": ("Something is wrong", "problem"),
    "waiting": ("Not run yet", "not run yet"),
    "unknown": ("Cannot see", "cannot see"),
}


@pytest.mark.parametrize("case", CHANGES)
def test_the_page_and_both_badges_are_green_only_if_all_is_seen_to_be_well(client, case):
    TaskFactory()
    link, (change, expected) = link_to("shop"), CHANGES[case]
    change()
    heading, message = WORDS[expected]
    assert status_of(link) == expected
    assert f"<h2>{heading}</h2>" in client.get(link).text
    assert f"<title>shop: {message}</title>" in client.get(f"{link}badge.svg").text


@pytest.mark.parametrize("topic", [REFUSED, FULL])
def test_refused_reports_may_be_for_any_environment(topic):
    TaskFactory(service__environment="staging")
    spot(topic_of(topic, "shop"), service=TaskFactory().service)
    assert status_of(link_to("shop", "--environment=staging")) == "unknown"


def test_with_no_database_it_cannot_see(client):
    TaskFactory()
    link = link_to("shop")

    def away(*_):
        raise OperationalError("gone")

    with connection.execute_wrapper(away):
        answers = [client.get(link + ending) for ending in ENDINGS]
    assert [answer.status_code for answer in answers] == [503, 200, 200]
    assert all("cannot see" in answer.text for answer in answers)


def test_it_shows_nothing_of_a_run_and_may_be_framed_but_not_cached(client):
    t = Timeline()
    t.run("11:00", "failed", **dict.fromkeys(["error", "output", "host", "message"], "private"))
    t.scan(at("12:00"))
    Issue.objects.update(acknowledged_by="private")
    link = link_to("shop", "--note=private")
    assert "job" in client.get(link).text and status_of(link) == "problem"
    for answer in (client.get(link + ending) for ending in ENDINGS):
        assert "private" not in answer.text and not answer.cookies
        assert "X-Frame-Options" not in answer
        assert "frame-ancestors" not in answer["Content-Security-Policy"]
        assert "no-store" in answer["Cache-Control"] and answer["Referrer-Policy"] == "no-referrer"
    other = client.get("/accounts/login/")
    assert other["X-Frame-Options"] == "DENY"
    assert "frame-ancestors 'none'" in other["Content-Security-Policy"]


def test_names_are_escaped(client):
    name = '<b a="&">\\日本'
    TaskFactory(service__name=name, name="<i>")
    link = link_to(name)
    image = ElementTree.fromstring(client.get(f"{link}badge.svg").text)
    assert image.get("aria-label") == f"{name}: OK"
    assert "<b " not in (page := client.get(link).text) and "<i>" not in page
    assert series(Caller(user_in("viewer")))["truant_service_ok", name] == 1


def test_a_revoked_link_is_as_one_that_never_was_and_no_secret_is_kept(client):
    first, second = link_to("shop"), link_to("shop")
    share("revoke", f"https://truant.example{first}badge.svg", "--by=ann")
    assert [link["works"] for link in json.loads(share("list", "--json"))] == [False, True]
    for ending in ENDINGS:
        revoked, wrong = client.get(first + ending), client.get(f"/status/abc/{ending}")
        assert (revoked.status_code, revoked.text) == (404, wrong.text)
    assert client.get(second).status_code == 200
    entries = AuditEntry.objects.filter(kind="status_link")
    assert (entries[0].action, entries[0].by) == ("change", "ann")
    logged = RedactingFormatter().format(logging.makeLogRecord({"msg": f"Failed: {first}"}))
    kept = f"{logged} {share('list')} {[*entries.values(), *StatusLink.objects.values()]}"
    assert len(entries) == 3 and first.split("/")[2] not in kept


def test_a_service_that_leaves_a_team_leaves_its_links(client):
    old, new = TeamFactory(name="old", services=["shop", "mail"]), TeamFactory(name="new")
    TaskFactory(health="problem")
    TaskFactory(service__name="mail")
    TaskFactory(service__name="mail", service__environment="test", health="unknown")
    of_team, of_service = link_to("--team=old", "--environment=production"), link_to("shop")
    assert status_of(of_team) == status_of(of_service) == "problem"
    old.services, new.services = ["mail"], ["shop"]
    save_teams([old, new], NOON, TRUANT)
    assert status_of(of_team) == "ok" and "shop" not in client.get(of_team).text
    assert {client.get(of_service + ending).status_code for ending in ENDINGS} == {404}


@pytest.mark.parametrize("wrong", [[], ["", "--team=a"], ["x", "--team=a"], ["a\0"], ["x" * 201]])
def test_the_command_refuses_a_link_to_nothing(wrong):
    TeamFactory(name="a", services=["shop"])
    with pytest.raises(CommandError):
        share("create", *wrong)


def test_only_an_admin_over_a_service_makes_or_revokes_its_links():
    ours, theirs = TeamFactory(services=["shop"]), TeamFactory(services=["mail"])
    link_to("mail")
    admin, responder = (signed_in(member_of(ours, role)) for role in ("admin", "responder"))
    responder.post(f"{ADMIN}add/", {"team": ours.pk, "service": "shop"})
    for team, service in [(theirs.pk, ""), (ours.pk, "mail"), ("", "mail")]:
        admin.post(f"{ADMIN}add/", {"team": team, "service": service})
    assert StatusLink.objects.count() == 1
    assert "badge.svg" in admin.post(f"{ADMIN}add/", {"team": ours.pk}).text
    every = list(StatusLink.objects.values_list("pk", flat=True))
    admin.post(ADMIN, {"action": "revoke", "_selected_action": every})
    assert StatusLink.objects.get(revoked_at=None).team == theirs


def series(caller):
    return {
        (one.name, one.labels["service"], *one.labels.get("health", "").split()): one.value
        for family in text_string_to_metric_families(caller.get("/metrics").text)
        for one in family.samples
        if "service" in one.labels
    }


def test_metrics_have_series_for_each_service_that_the_token_sees():
    member = Caller(member_of(TeamFactory(services=["shop"])))
    open_issue(TaskFactory(health="problem"))
    TaskFactory.create_batch(2)
    TaskFactory(service__name="other")
    tasks = {"ok": 2, "problem": 1, "unknown": 0, "waiting": 0}
    assert series(member) == {
        ("truant_service_ok", "shop"): 0,
        ("truant_service_blind", "shop"): 0,
        ("truant_service_open_issues", "shop"): 1,
        **{("truant_service_tasks", "shop", health): n for health, n in tasks.items()},
    }
    Lease.objects.update(succeeded=1)
    assert series(member)["truant_service_blind", "shop"] == 1


def test_more_tasks_cost_no_more_queries_and_the_worst_are_listed(client):
    TaskFactory(name="zzz", health="problem")
    link = link_to("shop")
    with CaptureQueriesContext(connection) as few:
        client.get(link)
    allowed = len(few)
    Task.objects.bulk_create(Task(service=shop(), name=f"t{n}", health="ok") for n in range(120))
    with CaptureQueriesContext(connection) as many:
        page = client.get(link).text
    assert len(many) == allowed and "zzz" in page and "21 more are counted" in page
