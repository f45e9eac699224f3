"""The admin pages of channels, rules, windows, the digest and deliveries."""

import re
from datetime import time
from html import unescape

import pytest
from django.contrib.auth.models import Permission

from notifications.models import Channel, Delivery, DigestSettings, MaintenanceWindow, Rule
from tests.factories import TaskFactory
from tests.notifications.conftest import NOWHERE, channel, rule
from tests.support.smtp import body

pytestmark = pytest.mark.django_db
ADMIN = "/admin/notifications"


@pytest.fixture
def ops():
    return channel(url=f"{NOWHERE}SECRET", secret="SECRET", headers={"Authorization": "SECRET"})


def test_no_page_shows_a_secret(admin_client, django_user_model, client, ops):
    viewer = django_user_model.objects.create_user("viewer", is_staff=True)
    viewer.user_permissions.set(Permission.objects.filter(codename="view_channel"))
    client.force_login(viewer)
    page = f"{ADMIN}/channel/{ops.pk}"
    invalid = {"name": "", "kind": "webhook", "url": "SECRET", "headers": "SECRET"}
    for response in [
        *(admin_client.get(url) for url in (f"{ADMIN}/channel/", f"{page}/change/")),
        admin_client.get(f"{page}/delete/"),
        admin_client.post(f"{page}/change/", invalid),
        client.get(f"{page}/change/"),
    ]:
        assert response.status_code == 200 and "SECRET" not in response.text


def test_blank_keeps_a_secret_and_a_change_of_kind_drops_it(admin_client, ops):
    page = f"{ADMIN}/channel/{ops.pk}/change/"
    admin_client.post(page, {"name": "renamed", "kind": "webhook"})
    kept = Channel.objects.get(name="renamed")
    assert (kept.url, kept.secret, kept.headers) == (ops.url, ops.secret, ops.headers)
    to = "a@example.com, Bea <b@example.com>\r\nc@example.com;"
    admin_client.post(page, {"name": "ops", "kind": "email", "to": to})
    mail = Channel.objects.get()
    assert (mail.url, mail.secret, mail.headers) == ("", "", {})
    assert mail.to == ["a@example.com", "b@example.com", "c@example.com"]


def test_save_and_send_a_test_says_how_it_went(admin_client, hook):
    listener = hook(200, 404)
    fields = {"name": "ops", "kind": "webhook", "url": listener.url, "headers": "X-Team: shop"}
    page = admin_client.post(f"{ADMIN}/channel/add/", fields | {"_test": "1"}, follow=True)
    assert "ops accepted the test" in page.text and "Save and send a test" in page.text
    assert (listener.bodies[0]["events"], listener.requests[0].headers["X-Team"]) == ([], "shop")
    action = {"action": "test", "_selected_action": Channel.objects.get().pk}
    assert "404 Not Found" in admin_client.post(f"{ADMIN}/channel/", action, follow=True).text


@pytest.mark.parametrize("gets_rule", [True, False])
def test_a_new_pager_has_time_to_get_its_rule(world, admin_client, gets_rule):
    world.fail(TaskFactory(name="a"), TaskFactory(name="b"))
    fields = {"name": "pager", "kind": "apprise", "url": "pagerduty://routingkey@apikey"}
    page = admin_client.post(f"{ADMIN}/channel/add/", fields, follow=True)
    assert 'In 10 minutes, "pager" will be paged for every problem' in unescape(page.text)
    pager = Channel.objects.get()
    world.at(1).fail(TaskFactory(name="new"))
    assert world.heard(pager) == [["opened new"]]
    if gets_rule:
        rule(pager, task="a")
    world.wait_until(2)
    assert world.heard(pager) == ([["opened a"]] if gets_rule else [])
    world.wait_until(10)
    assert world.heard(pager) == ([] if gets_rule else [["opened a"], ["opened b"]])


def test_an_email_channel_can_be_tested(admin_client, smtp):
    fields = {"name": "mail", "kind": "email", "to": "ops@example.com", "_test": "1"}
    admin_client.post(f"{ADMIN}/channel/add/", fields)
    assert "This channel works" in body(smtp.messages[0])


def test_a_rule_and_a_window_take_durations_as_typed(admin_client, ops):
    fields = {"name": "r", "channels": ops.pk, "min_severity": "info", "remind_every": "4h"}
    page = admin_client.post(f"{ADMIN}/rule/add/", fields, follow=True)
    assert (Rule.objects.get().cooldown, Rule.objects.get().remind_every) == (0, 14_400)
    assert "reminds every 4h" in page.text
    fields = {"service": "shop", "schedule": "0 2 * * *", "duration": "1h30m", "timezone": "UTC"}
    page = admin_client.post(f"{ADMIN}/maintenancewindow/add/", fields, follow=True)
    assert MaintenanceWindow.objects.get().duration == 5400 and "for 1h30m" in page.text


def test_a_channel_whose_last_rule_is_deleted_gets_nothing_until_asked(admin_client, ops):
    fields = {"name": "r", "channels": ops.pk, "min_severity": "info", "after": "15m"}
    assert "after 15m" in admin_client.post(f"{ADMIN}/rule/add/", fields, follow=True).text
    delete = f"{ADMIN}/rule/{Rule.objects.get(after=900).pk}/delete/"
    assert "gets nothing" in admin_client.post(delete, {"post": "yes"}, follow=True).text
    assert "gets nothing" in admin_client.get(f"{ADMIN}/channel/{ops.pk}/change/").text
    listing = admin_client.get(f"{ADMIN}/channel/").text
    link = unescape(re.search('href="([^"]+)">Send it everything', listing)[1])
    form = admin_client.get(link).context["adminform"].form
    assert form.initial == {"name": "Everything to ops", "channels": [str(ops.pk)]}


@pytest.mark.parametrize(
    ("page", "fields"),
    [
        ("notifications/rule", {"name": "r", "min_severity": "info"}),
        ("notifications/maintenancewindow", {"schedule": "@daily", "duration": "1h"}),
        ("catalog/override", {"task": "*"}),
    ],
)
def test_a_mistyped_name_is_saved_and_pointed_out(admin_client, ops, page, fields):
    TaskFactory(service__name="growth")
    fields |= {"service": "grwoth", "channels": ops.pk, "timezone": "UTC"}
    saved = admin_client.post(f"/admin/{page}/add/", fields | {"_continue": "1"}, follow=True)
    for response in (saved, admin_client.get(f"/admin/{page}/")):
        assert 'matches "grwoth" yet. Did you mean "growth"?' in unescape(response.text)


@pytest.mark.parametrize(("field", "day"), [("start", "0001-01-01"), ("end", "9999-12-31")])
def test_a_window_at_the_edge_of_the_calendar_is_refused(admin_client, field, day):
    fields = {"timezone": "UTC", "start_0": "2127-03-01", "end_0": "2127-03-02", f"{field}_0": day}
    times = {"start_1": "00:00", "end_1": "23:59"}
    page = admin_client.post(f"{ADMIN}/maintenancewindow/add/", fields | times)
    assert page.context["adminform"].form.errors == {field: ["Use a year from 1970 to 2199."]}


def test_the_digest_has_one_form(admin_client):
    for at in ("07:30", "09:00"):
        form = admin_client.get(f"{ADMIN}/digestsettings/").url
        admin_client.post(form, {"to": "ops@example.com", "at": at, "timezone": "Europe/Berlin"})
        assert DigestSettings.objects.get().at == time.fromisoformat(at)


def test_a_failed_delivery_shows_why_and_can_be_sent_again(world, admin_client, ops):
    world.fail(TaskFactory(name="<b>sync"))
    Delivery.objects.update(state="failed", error="It answered 500.", finished_at=world.now)
    pk = Delivery.objects.get().pk
    for url in (f"{ADMIN}/delivery/?state__exact=failed", f"{ADMIN}/delivery/{pk}/change/"):
        text = admin_client.get(url).text
        assert "It answered 500." in text and "&lt;b&gt;sync" in text and "<b>sync" not in text
    admin_client.post(f"{ADMIN}/delivery/", {"action": "send_again", "_selected_action": pk})
    assert Delivery.objects.get().state == "pending"


def test_a_channel_with_deliveries_and_rules_can_be_deleted(world, admin_client, ops):
    rule(ops)
    world.fail(TaskFactory())
    admin_client.post(f"{ADMIN}/channel/{ops.pk}/delete/", {"post": "yes"})
    assert not Channel.objects.exists() and not Delivery.objects.exists()
