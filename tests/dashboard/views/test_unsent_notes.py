"""A comment that a browser with no JavaScript could not send."""

import random

import pytest
from django.contrib.auth.models import User
from django.db import OperationalError, connection

from tests.dashboard.views.scene import troubled

NOTE = "Rolling back <now>"
SHOWN = "Rolling back &lt;now&gt;</textarea>"


@pytest.fixture
def issue(admin):
    return troubled("backup")


def comment(client, issue, note=NOTE, **headers):
    form = {"issue": f"{issue.pk}:1", "action": "commented", "note": note}
    form["next"] = issue.get_absolute_url()
    return client.post("/issues/triage/", form, headers={"Accept": "text/html", **headers})


def sign_in_again(client):
    client.force_login(User.objects.get(), backend="django.contrib.auth.backends.ModelBackend")


def test_it_is_in_its_box_after_signing_in_until_it_is_sent(admin, issue):
    admin.logout()
    answer = comment(admin, issue)
    assert (answer.status_code, "Your session has ended." in answer.text) == (403, True)
    assert SHOWN in answer.text and answer.cookies["unsent"]["path"] == issue.get_absolute_url()
    sign_in_again(admin)
    assert SHOWN in admin.get(issue.get_absolute_url()).text
    assert comment(admin, issue).status_code == 302
    assert SHOWN not in admin.get(issue.get_absolute_url()).text
    assert issue.history.filter(note=NOTE).count() == 1


def test_it_outlasts_a_form_that_is_out_of_date(admin, issue):
    admin.handler.enforce_csrf_checks = True
    answer = comment(admin, issue)
    assert (answer.status_code, SHOWN in answer.text) == (403, True)
    assert SHOWN in admin.get(issue.get_absolute_url()).text


def test_it_outlasts_a_database_that_is_away(admin, issue):
    def fail(*_):
        raise OperationalError("the database is away")

    admin.raise_request_exception = False
    with connection.execute_wrapper(fail):
        answer = comment(admin, issue)
    assert (answer.status_code, "may not have been saved" in answer.text) == (500, True)
    assert SHOWN in answer.text and "unsent" in answer.cookies


@pytest.mark.parametrize(
    ("note", "headers"),
    [(random.Random(1).randbytes(4000).hex(), {}), ("hello", {"Origin": "https://other.example"})],
    ids=["too long for a cookie", "from another site"],
)
def test_one_that_cannot_be_kept_is_shown_to_be_copied(admin, issue, note, headers):
    admin.logout()
    answer = comment(admin, issue, note, **headers)
    assert note in answer.text and "Copy the text" in answer.text
    assert "unsent" not in answer.cookies
