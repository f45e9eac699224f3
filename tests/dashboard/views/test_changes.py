"""What tells an open page that it is out of date, and what a browser may keep of a page."""

from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from issues.models import Issue
from tests.dashboard.callers import signed_in
from tests.dashboard.views.scene import troubled
from tests.factories import NOON, member_of
from truant.catalog.models import Team


@pytest.fixture(autouse=True)
def noon(time_machine):
    time_machine.move_to(NOON, tick=False)


def changes(client):
    return client.get("/changes/").json()


def test_the_stamp_follows_each_change_and_names_what_opened(admin, time_machine):
    assert changes(admin) == {"stamp": "", "age": None, "opened": []}
    issue = troubled("backup")
    time_machine.shift(2)
    opened = changes(admin)
    news = {"key": f"{issue.pk}:1", "url": f"/issues/{issue.pk}/", "text": "backup (failing)"}
    assert (opened["age"], opened["opened"]) == (2, [news | {"age": 2}])

    admin.post("/issues/triage/", {"issue": f"{issue.pk}:1", "action": "ignored"})
    ignored = changes(admin)
    assert ignored["stamp"] not in ("", opened["stamp"]) and ignored["opened"] == []
    time_machine.shift(90)
    assert changes(admin)["stamp"] == ignored["stamp"]
    time_machine.shift(timedelta(minutes=6))
    assert changes(admin)["stamp"] == ""


def test_a_storm_costs_the_same_few_reads_and_renews_no_session(admin):
    for number in range(8):
        troubled(f"job-{number}")
    with CaptureQueriesContext(connection) as queries:
        answer = admin.get("/changes/")
    assert [query["sql"].split()[0] for query in queries] == ["SELECT"] * 5
    assert not answer.cookies
    assert [one["text"][:5] for one in answer.json()["opened"]] == ["job-7", "job-6", "job-5"]


def test_a_member_hears_nothing_of_another_team_even_of_a_cause(admin):
    own = troubled("ours", service="pay")
    member = signed_in(member_of(Team.objects.create(name="payments", services=["pay"])))
    before = changes(member)
    Issue.objects.filter(pk=own.pk).update(folded_under=troubled("theirs"))
    assert changes(member) == before
    assert [one["text"] for one in before["opened"]] == ["ours (failing)"]
    assert [one["text"] for one in changes(admin)["opened"]] == ["theirs (failing)"]


@pytest.mark.parametrize("path", ["/", "/tasks/", "/changes/", "/digest/"])
def test_back_cannot_show_a_stored_page(admin, path):
    assert admin.get(path)["Cache-Control"] == "no-store"
