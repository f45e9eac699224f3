"""Hosted pagers, against stand-ins on loopback. No request goes to a service."""

import json
from dataclasses import replace
from datetime import timedelta
from uuid import uuid4

import pytest
from requests.adapters import HTTPAdapter

from issues.models import Action, Issue, Notice
from notifications import jobs
from notifications.channels.failure import Failure, Suspect
from notifications.channels.message import Item, Message
from notifications.channels.pagers import opsgenie
from notifications.delivery import dispatch
from notifications.delivery.queue import new_delivery, send_again
from notifications.models import Channel, Delivery
from notifications.operations import save_channels
from tests.factories import TaskFactory
from tests.notifications.conftest import channel, route, rule
from tests.support.pagers import KEY, Opsgenie, PagerDuty, SplunkOnCall
from truant.actors import TRUANT

pytestmark = pytest.mark.django_db(transaction=True)
URLS = {
    "pagerduty": f"pagerduty://{KEY}@unused",
    "splunk": f"splunk://ops@{KEY}",
    "opsgenie": f"opsgenie://{KEY}",
    "jira": f"jira://{KEY}",
}
STAND_INS = {"pagerduty": PagerDuty, "opsgenie": Opsgenie, "jira": Opsgenie}
ITEM = Item(
    "warning",
    "Failing",
    "export in shop",
    "Failed once",
    "https://truant.example/issues/1/",
    runbook="https://wiki.example/export",
    host="db1",
    exit_code="2",
    output="connecting\nFATAL: no such database",
    run_url="https://truant.example/runs/7/",
    acknowledge_url="https://truant.example/issues/1/ack/",
)
PROBLEM = Message(
    "warning",
    ITEM.heading,
    ITEM.url,
    "2027-03-01T12:00:00Z",
    items=(ITEM,),
    total=1,
    incident="f" * 64,
    labels={"service": "shop", "environment": "production", "task": "export", "kind": "failing"},
)
each_pager = pytest.mark.parametrize("url", URLS.values(), ids=URLS)


@pytest.fixture
def connect(world, listen, monkeypatch):
    """Makes a channel, and the stand-in to which every request is then sent."""
    send = HTTPAdapter.send
    monkeypatch.setattr(opsgenie, "_PAUSES", (0, 0, 0))

    def connect(url):
        stand_in = STAND_INS.get(url.partition(":")[0].lower(), SplunkOnCall)()
        listener = listen(stand_in.answer)

        def to_the_listener(adapter, request, **options):
            request.url = request.url.replace("https:/", listener.url, 1)
            assert request.url.startswith(listener.url)
            return send(adapter, request, **options | {"proxies": {}})

        monkeypatch.setattr(HTTPAdapter, "send", to_the_listener)
        return channel("pager", "apprise", url=url), stand_in

    return connect


def send(pager, message=PROBLEM, **changes):
    dispatch.send(pager, replace(message, **changes), uuid4(), [])


@each_pager
def test_each_episode_is_one_incident_that_opens_is_acknowledged_and_closes(world, connect, url):
    pager, service = connect(url)
    rule(pager, remind_every=600)
    world.fail(task := TaskFactory(), other := TaskFactory())
    world.wait_until(10)
    jobs.send_due()
    assert Delivery.objects.count() == 4 and service.states == ["open", "open"]
    incidents = {incident.key: incident for incident in service.incidents}
    ours, others = (incidents[Issue.objects.get(task=one).fingerprint] for one in (task, other))
    world.triage(task, Action.ACKNOWLEDGED)
    jobs.send_due()
    assert (ours.state, others.state) == ("acknowledged", "open")
    assert ours.acknowledged_by == ("" if "pagerduty" in url else "admin")
    world.clear(task)
    world.triage(other, Action.IGNORED)
    world.at(15).fail(task)
    jobs.send_due()
    assert service.states == ["closed", "closed", "open"]
    assert not Delivery.objects.exclude(state="sent") and not service.refused


@pytest.mark.parametrize("url", ["pagerduty://", "opsgenie://", "tgram://"])
def test_a_url_that_can_no_longer_be_read_is_the_channels_fault_and_no_messages(url):
    with pytest.raises(Failure, match="Apprise cannot use this URL") as raised:
        send(Channel(name="pager", kind="apprise", url=url))
    assert raised.value.suspect is Suspect.CHANNEL


@each_pager
def test_a_fault_in_truant_is_an_incident_until_it_ends(world, connect, url):
    _, service = connect(url)
    for severity, state in (("critical", "open"), ("info", "closed")):
        Notice.objects.create(topic="store:a/b", severity=severity, title="Down", at=world.now)
        route()
        jobs.send_due()
        assert service.states == [state]


@each_pager
def test_a_test_opens_an_incident_and_closes_it(world, connect, url):
    pager, service = connect(url)
    assert dispatch.send_test(pager, world.now) == ""
    assert service.states == ["closed"]


@each_pager
def test_a_wrong_key_fails_a_test_and_keeps_an_alert_waiting_for_the_right_one(world, connect, url):
    pager, service = connect(url.replace(KEY, "wrong"))
    assert "does not accept the key" in dispatch.send_test(pager, world.now)
    world.fail(TaskFactory())
    jobs.send_due()
    assert (Delivery.objects.get().state, service.states) == ("pending", [])
    pager.url = url
    save_channels([pager], world.now, TRUANT)
    jobs.send_due()
    assert service.states == ["open"]


@each_pager
def test_a_rate_limited_page_is_sent_later_and_says_how_old_it_is(world, connect, url):
    _, service = connect(url)
    service.rate_limited = True
    world.fail(TaskFactory())
    jobs.send_due()
    pause = timedelta(seconds=60 if "opsgenie" in url else 2)
    assert Delivery.objects.get().next_attempt_at == world.now + pause
    service.rate_limited = False
    world.at(10)
    jobs.send_due()
    assert "as of 01 Mar, 12:00 UTC" in json.dumps(service.incidents[0].fields)


@each_pager
@pytest.mark.parametrize("letter", ["x", "💥"])
def test_every_field_stays_within_its_limit(connect, url, letter):
    pager, service = connect(url)
    long = letter * 30_000
    item = replace(
        ITEM, seen=long, output=long, host=long[:255], runbook=ITEM.runbook + long[:2000]
    )
    huge = replace(PROBLEM, title=long[:2000], items=(item,), labels={"service": long[:600]})
    send(pager, huge)
    send(pager, huge, acknowledged_by=long[:150])
    assert (service.states, service.refused) == (["acknowledged"], [])
    assert ITEM.url in json.dumps(service.incidents[0].fields)


def field(fields, path):
    for name in path.split("/"):
        fields = fields[int(name) if name.isdigit() else name]
    return fields


SUMMARY = "Failing: export in shop. Failed once. Host db1. Exit code 2. FATAL: no such database"
NATIVE = f"https://alert.victorops.com/integrations/generic/20131114/alert/{KEY}/database"
OPSGENIE_FIELDS = {
    "message": ITEM.heading,
    "priority": "P3",
    "entity": "shop",
    "details/host": "db1",
    "details/exit_code": "2",
    "details/run_url": ITEM.run_url,
    "details/runbook_url": ITEM.runbook,
}
# A URL, the host that it leads to, and some of the fields that open the incident.
FIELDS = [
    (
        URLS["pagerduty"],
        "events.pagerduty.com",
        {
            "payload/summary": SUMMARY,
            "payload/severity": "warning",
            "payload/source": "db1",
            "payload/component": "export",
            "payload/group": "shop",
            "payload/class": "failing",
            "payload/custom_details/exit_code": "2",
            "links/0": {"href": ITEM.url, "text": "Details"},
            "links/2": {"href": ITEM.run_url, "text": "Run"},
            "links/3": {"href": ITEM.runbook, "text": "Runbook"},
            "links/1": {"href": ITEM.acknowledge_url, "text": "Acknowledge"},
        },
    ),
    (
        f"PagerDuty://{KEY}@a/web/cron?region=eu&severity=error&group=g&class=c&+team=t"
        "&action=resolve&dedup=mine",
        "events.eu.pagerduty.com",
        {
            "dedup_key": PROBLEM.incident,
            "payload/severity": "error",
            "payload/source": "web",
            "payload/component": "cron",
            "payload/group": "g",
            "payload/class": "c",
            "payload/custom_details/team": "t",
        },
    ),
    (
        f"victorops://ops@{KEY}/mine?action=info",
        "alert.victorops.com",
        {
            "entity_id": PROBLEM.incident,
            "entity_display_name": ITEM.heading,
            "routing_key": "ops",
            "severity": "warning",
            "host_name": "db1",
            "exit_code": "2",
            "vo_annotate.u.Runbook": ITEM.runbook,
        },
    ),
    (NATIVE, "alert.victorops.com", {"routing_key": "database"}),
    (URLS["opsgenie"], "api.opsgenie.com", OPSGENIE_FIELDS),
    (URLS["jira"], "api.atlassian.com", OPSGENIE_FIELDS),
    (
        f"opsgenie://bot@{KEY}/@ann/%23ops?region=eu&priority=p2&tags=a,b&entity=e&alias=mine&+k=v",
        "api.eu.opsgenie.com",
        {
            "alias": PROBLEM.incident,
            "responders": [{"type": "team", "name": "ops"}, {"type": "user", "username": "ann"}],
            "priority": "P2",
            "tags": ["a", "b"],
            "entity": "e",
            "user": "bot",
            "details/k": "v",
        },
    ),
]


@pytest.mark.parametrize(("url", "host", "expected"), FIELDS)
def test_the_cause_the_links_and_the_urls_options_reach_their_fields(connect, url, host, expected):
    pager, service = connect(url)
    send(pager)
    (incident,) = service.incidents
    assert {path: field(incident.fields, path) for path in expected} == expected
    assert service.hosts == {host}


def test_splunk_pages_for_every_severity_unless_the_url_maps_it_to_less(connect):
    pager, service = connect(URLS["splunk"] + "?:info=info")
    for severity in ("critical", "warning", "info"):
        send(pager, severity=severity, incident=severity)
    assert [incident.key for incident in service.incidents] == ["critical", "warning"]


@pytest.mark.parametrize(("options", "priority"), [("", "P1"), ("?priority=p4", "P4")])
def test_an_opsgenie_alert_that_turns_critical_rises_in_priority(connect, options, priority):
    pager, service = connect(URLS["opsgenie"] + options)
    send(pager)
    send(pager, severity="critical")
    assert [incident.fields["priority"] for incident in service.incidents] == [priority]


def test_a_request_that_opsgenie_accepts_and_then_drops_is_a_failure(world, connect):
    pager, service = connect(URLS["opsgenie"])
    service.fails_with = "Integration is disabled"
    assert "Integration is disabled" in dispatch.send_test(pager, world.now)


def test_an_opsgenie_key_that_may_not_read_still_pages(connect):
    pager, service = connect(URLS["opsgenie"])
    service.may_read = False
    send(pager, severity="critical")
    send(pager, closes=True)
    assert service.states == ["closed"]


def test_an_opsgenie_alert_of_the_released_version_is_closed_if_it_names_only_that_issue(connect):
    pager, service = connect(URLS["opsgenie"])
    ours, other = f"Details: {ITEM.url}", "Details: https://truant.example/issues/2/"
    for description in (ours, other, f"{ours}\n\n{other}"):
        service.create({"message": "Failing", "source": "Truant", "description": description})
    send(pager, closes=True)
    assert service.states == ["closed", "open", "open"]


OPENS, ACKNOWLEDGES, CLOSES = {}, {"acknowledged_by": "ann"}, {"closes": True}


@pytest.mark.parametrize(
    ("failed", "later", "is_sent"),
    [
        (OPENS, OPENS, True),
        (OPENS, ACKNOWLEDGES, False),
        (OPENS, {"severity": "critical"}, False),
        (ACKNOWLEDGES, OPENS, False),
        (ACKNOWLEDGES, CLOSES, False),
        (ACKNOWLEDGES, CLOSES | {"incident": "another"}, True),
    ],
)
def test_a_failed_page_is_not_sent_again_to_undo_a_later_one(world, failed, later, is_sent):
    pager = channel("pager", "apprise", url=URLS["pagerduty"])
    for changes, state in ((failed, "failed"), (later, "sent")):
        new_delivery(replace(PROBLEM, **changes), world.now, channel=pager, state=state).save()
    assert send_again(Delivery.objects.all(), world.now) == is_sent


def test_a_test_fails_if_an_apprise_plugin_reports_success_without_a_request(world, monkeypatch):
    from apprise.plugins.custom_json import NotifyJSON

    monkeypatch.setattr(NotifyJSON, "send", lambda *args, **options: True)
    silent = channel(kind="apprise", url="json://127.0.0.1:1/")
    assert "sent nothing" in dispatch.send_test(silent, world.now)


@pytest.mark.parametrize("scheme", ["emby", "jellyfin"])
@pytest.mark.parametrize("sessions", [[], [{"Id": "1"}]])
def test_a_test_fails_if_a_media_server_has_nobody_to_show_it_to(world, listen, scheme, sessions):
    def answer(request):
        signed_in = {"AccessToken": "token", "Id": "ann"}
        body = sessions if request.path.startswith("/Sessions") else signed_in
        return 200, {}, json.dumps(body).encode()

    screen = channel(kind="apprise", url=f"{scheme}://ann:secret@127.0.0.1:{listen(answer).port}")
    error = dispatch.send_test(screen, world.now)
    assert error == "" if sessions else "sent nothing" in error


@pytest.mark.parametrize("was_sent", [True, False])
@pytest.mark.parametrize(
    ("kind", "url", "is_paged"),
    [
        ("webhook", "", True),
        ("alertmanager", "", True),
        ("apprise", "pagerduty://mistyped@apikey", False),
    ],
)
def test_a_channel_that_becomes_a_pager_is_paged_for_what_is_open(
    world, hook, kind, url, is_paged, was_sent
):
    edited = channel(kind=kind, url=url or hook().url)
    world.fail(TaskFactory(name="a"), TaskFactory(name="b"))
    if was_sent:
        world.news(edited)
    edited.kind, edited.url = "apprise", "pagerduty://routingkey@apikey"
    save_channels([edited], world.now, TRUANT)
    route()
    waiting = edited.deliveries.filter(state="pending")
    pages = sorted([one.issue.task.name for one in row.mentions.all()] for row in waiting)
    assert pages == ([["a"], ["b"]] if is_paged or not was_sent else [])
