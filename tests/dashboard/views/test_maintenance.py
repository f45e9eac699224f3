"""Opening, listing and ending maintenance windows on the dashboard."""

from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone

from notifications.maintenance import next_opening
from notifications.models import MaintenanceWindow
from tests.factories import NOON, TaskFactory, TeamFactory, member_of
from truant.catalog.audit.entries import AuditEntry

NEW = "/maintenance/new/"
TYPED = {"service": "shop", "lasts": "1h", "timezone": "Europe/Berlin"}
YEAR = timezone.now().year + 2
HOUR = timedelta(hours=1)


def test_a_responder_opens_a_window_sees_it_and_ends_it(sign_in):
    client, task = sign_in("responder"), TaskFactory(service__name="shop")
    for _ in range(2):
        page = client.post(NEW, TYPED | {"reason": "Deploy", "task": task.name}, follow=True)
    first, second = MaintenanceWindow.objects.all()
    assert (first.end - first.start, first.reason, first.task) == (HOUR, "Deploy", task.name)
    assert AuditEntry.objects.filter(kind="maintenance_window", via="page").count() == 2
    assert page.text.count("End now") == 2 and "Check the spelling" not in page.text
    client.post("/maintenance/end/", {"window": first.pk})
    lines = client.get(f"/services/{task.service_id}/").context["windows"]
    assert [line.window for line in lines] == [second]


def test_an_end_is_read_in_the_zone_beside_it_and_a_strange_name_is_pointed_out(admin):
    typed = {"lasts": "until", "end_0": f"{YEAR}-01-10", "end_1": "22:00"}
    assert "Check the spelling" in admin.post(NEW, TYPED | typed, follow=True).text
    assert MaintenanceWindow.objects.get().end == datetime(YEAR, 1, 10, 21, tzinfo=UTC)


@pytest.mark.parametrize(
    ("typed", "error"),
    [
        ({"service": ""}, "required"),
        ({"lasts": "until"}, "Say when the maintenance ends."),
        ({"lasts": "never"}, "Choose how long it lasts."),
        ({"end_0": f"{YEAR}-01-10", "end_1": "22:00"}, "You chose 1 hour and also gave an end."),
        ({"lasts": "until", "end_0": "2020-01-10", "end_1": "22:00"}, "That has passed"),
        ({"lasts": "until", "end_0": "2199-01-10", "end_1": "22:00"}, "at most 3650d"),
        ({"timezone": "Mars/Olympus"}, "Mars/Olympus"),
    ],
)
def test_what_is_unclear_opens_nothing(admin, typed, error):
    page = admin.post(NEW, TYPED | typed)
    assert error in str(page.context["form"].errors) and not MaintenanceWindow.objects.exists()


def test_a_viewer_only_reads(sign_in):
    MaintenanceWindow.objects.create(end=timezone.now() + HOUR, reason="Deploy")
    client = sign_in("viewer")
    page = client.get("/maintenance/").text
    assert ("Deploy" in page, "End now" in page, NEW in page) == (True, False, False)
    assert {client.get(NEW).status_code, client.post(NEW, TYPED).status_code} == {403}


def test_a_members_window_is_their_teams(client, db):
    pay, web, _ = (TeamFactory(name=name, services=[name]) for name in ("pay", "web", "shop"))
    user = member_of(pay, "responder")
    member_of(web, "responder", user)
    client.force_login(user)
    assert "in your teams" in client.post(NEW, TYPED).text
    assert "Choose the team" in client.post(NEW, TYPED | {"service": "*"}).text
    client.post(NEW, TYPED | {"service": "pay"})
    client.post(NEW, TYPED | {"service": "*", "team": "web"})
    assert [window.team for window in MaintenanceWindow.objects.all()] == [pay, web]


@pytest.mark.parametrize(
    ("fields", "hours"),
    [
        ({"start": NOON + HOUR, "end": NOON + 2 * HOUR}, 1),
        ({"schedule": "0 15 * * *", "duration": 600}, 3),
        ({"schedule": "0 15 * * *", "duration": 600, "start": NOON + 5 * HOUR}, 27),
        ({"schedule": "0 15 * * *", "duration": 7200, "start": NOON + 4 * HOUR}, 4),
        ({"schedule": "0 15 * * *", "duration": 600, "end": NOON + HOUR}, None),
    ],
)
def test_when_a_planned_window_opens(fields, hours):
    opens_at = next_opening(MaintenanceWindow(**fields), NOON)
    assert opens_at == (hours and (NOON + hours * HOUR).timestamp())
