"""What is typed is what is saved, and a typed time is read in the zone that its form names."""

from datetime import UTC, datetime, time

import pytest
import time_machine

from notifications.models import Channel, DigestSettings, MaintenanceWindow
from scanner.models import Connection
from tests.dashboard.views.scene import troubled
from tests.factories import TaskFactory
from tests.support.admin import errors_of, form_at, form_in, page_of, submit
from truant.catalog.audit.entries import AuditEntry
from truant.catalog.models import Override
from truant.catalog.policy import load_policy
from truant.judge.kinds import Kind

OLD, NEW = "https://a.example/old-secret/{run_id}", "https://a.example/new-secret/{run_id}"
WINDOWS = "/admin/notifications/maintenancewindow/add/"


@pytest.fixture
def in_tokyo(admin_client):
    admin_client.cookies["zone"] = "Asia/Tokyo"
    return admin_client


def webhook():
    return Channel.objects.create(name="ops", kind="webhook", url=OLD, secret="old-secret")


def connection():
    return Connection.objects.create(name="store", url=OLD, password="old-secret", username="me")


@pytest.mark.parametrize(
    ("make", "typed", "mistake", "saved"),
    [
        (webhook, {"url": NEW, "secret": "new-secret"}, "headers", None),
        (webhook, {"headers": "Key: new-secret"}, "name", {"headers": {"Key": "new-secret"}}),
        (webhook, {"secret-clear": "on"}, "headers", {"secret": "", "url": OLD}),
        (connection, {"url": NEW, "password": "new-secret"}, "headers", None),
        (lambda: TaskFactory(completion_url=OLD), {"completion_url": NEW}, "every", None),
    ],
)
def test_a_secret_outlasts_a_mistake_in_another_field(admin_client, make, typed, mistake, saved):
    path = page_of(row := make())
    right = {mistake: form_at(admin_client, path)[mistake]}
    if mistake == "headers":
        right = {mistake: "Fixed: yes"}
    refused = submit(admin_client, path, **typed, **{mistake: "no good " * 20})
    refused = admin_client.post(path, form_in(refused))
    assert list(errors_of(refused)) == [mistake], "it is refused until it is corrected"
    assert "new-secret" not in refused.text
    assert admin_client.post(path, form_in(refused) | right).status_code == 302
    assert type(row).objects.values(*saved or typed).get() == (saved or typed)


def test_a_header_that_is_typed_twice_is_not_dropped(admin_client):
    refused = submit(admin_client, page_of(webhook()), headers="Tag: a\ntag: b")
    assert "each header once" in errors_of(refused)["headers"][0]


def test_an_untouched_form_keeps_what_it_cannot_show_exactly(in_tokyo):
    # Berlin's clocks show 02:30 twice on that day, and this is the second time.
    end = datetime(2020, 10, 25, 1, 30, 15, 123456, UTC)
    rows = [
        Connection.objects.create(name="a", url=OLD, username="me", password=" spaced "),
        Override.objects.create(task="a", hosts=["web 1"], thresholds={"deadline": 200 / 3}),
        MaintenanceWindow.objects.create(end=end, timezone="Europe/Berlin"),
        DigestSettings.objects.create(at=time(8, 0, 0, 500)),
    ]
    assert [submit(in_tokyo, page_of(row)).status_code for row in rows] == [302] * len(rows)
    assert list(AuditEntry.objects.values_list("changes")) == []


def test_allow_saves_the_typed_value_and_goes_on_following_the_pattern(admin_client):
    pattern = Override.objects.create(task="sync:*", cost_center="ops")
    issue = troubled("sync:orders", Kind.MISSED)
    path = f"/issues/{issue.pk}/allow/"
    assert 'value="45m"' in submit(admin_client, path, value="45m", preview="").text
    assert Override.objects.count() == 1
    submit(admin_client, path, value="30m")
    submit(admin_client, page_of(pattern), cost_center="sales", deadline="2h", missed_after="1m")
    policy = load_policy().for_task(issue.task.key)
    assert policy.override.cost_center == "sales"
    assert (policy.thresholds.missed_after, policy.thresholds.deadline) == (1800, 7200)
    own = Override.objects.get(task="sync:orders")
    assert 'placeholder="2h (inherited)"' in admin_client.get(page_of(own)).text


@pytest.mark.parametrize(
    ("typed", "zone", "outcome"),
    [
        ("2030-07-01 22:00", None, "2030-07-01T13:00"),
        ("2030-07-01 22:00", "europe/berlin", "2030-07-01T20:00"),
        ("2030-07-01 22:00", "", "Say which time zone"),
        ("2030-07-01 22:00", "CEST", "Did you mean Europe/Berlin?"),
        ("2030-03-31 02:30", "Europe/Berlin", "There is no 02:30 on 31 Mar 2030"),
        ("2030-10-27 02:30", "Europe/Berlin", "happens twice in Europe/Berlin"),
        ("2030-01-01 20:00", None, "That has passed: it is 21:00 on 1 Jan 2030 in Asia/Tokyo"),
        ("2030-07-01 ", None, "Give both a date and a time"),
        ("03/04/2031 22:00", None, "Enter a valid date"),
    ],
)
def test_a_windows_end_is_read_in_its_own_zone(in_tokyo, admin_user, typed, zone, outcome):
    fields = dict(zip(["end_0", "end_1"], typed.split(" "), strict=True))
    with time_machine.travel(datetime(2030, 1, 1, 12, tzinfo=UTC), tick=False):
        in_tokyo.force_login(admin_user)
        answer = submit(in_tokyo, WINDOWS, **fields, **{} if zone is None else {"timezone": zone})
        if window := MaintenanceWindow.objects.first():
            assert window.end.isoformat()[:16] == outcome
            assert form_at(in_tokyo, page_of(window))["end_1"] == "22:00"
        else:
            [[error]] = errors_of(answer).values()
            assert outcome in error


def test_a_digests_time_always_has_a_zone(in_tokyo):
    path = "/admin/notifications/digestsettings/add/"
    assert list(errors_of(submit(in_tokyo, path, timezone=""))) == ["timezone"]
    submit(in_tokyo, path, at="09:00")
    assert DigestSettings.objects.values_list("at", "timezone").get() == (time(9), "Asia/Tokyo")


@pytest.mark.parametrize(
    ("path", "zone"), [("/runs/", "Asia/Tokyo"), ("/costs/", "UTC"), ("/reliability/", "UTC")]
)
def test_a_filter_says_whose_days_it_means(in_tokyo, path, zone):
    assert f">From ({zone})</label>" in in_tokyo.get(path).text
