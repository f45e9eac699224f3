"""A form that is sent twice acts once."""

import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import pytest
import requests
import time_machine
from django.conf import settings
from django.contrib.auth import get_user
from django.contrib.auth.models import User
from django.test import Client
from django.utils import timezone
from pyotp import TOTP

from notifications.models import Channel, MaintenanceWindow
from tests.dashboard.callers import signed_in, user_in
from tests.notifications.conftest import Hook
from tests.support.admin import form_at
from tests.support.instance import PASSWORD
from truant.accounts.models import ApiToken, Authenticator, Submission
from truant.accounts.submissions import prune_submissions, wipe_old_answers
from truant.catalog.keys import digest_of
from truant.catalog.models import ReportKey, StatusLink

KEYS, WINDOWS = "/admin/catalog/reportkey/add/", "/admin/notifications/maintenancewindow/add/"
WINDOW = {"end_0": "2130-01-01", "end_1": "00:00"}
NEW_USER = {"username": "new", "password1": PASSWORD, "password2": PASSWORD}
SECRET = re.compile(r"\b[0-9a-f]{32}\b|truant_\w{40}")


def later(**span):
    return time_machine.travel(timezone.now() + timedelta(**span))


@pytest.mark.parametrize(
    ("page", "action", "typed", "model"),
    [
        (KEYS, KEYS, {"service": "shop"}, ReportKey),
        ("/start/", "/start/key/", {"service": "shop"}, ReportKey),
        ("/accounts/", "/accounts/tokens/new/", {}, ApiToken),
        (*["/admin/catalog/statuslink/add/"] * 2, {"service": "shop"}, StatusLink),
        (WINDOWS, WINDOWS, WINDOW, MaintenanceWindow),
        (*["/admin/auth/user/add/"] * 2, NEW_USER, User),
    ],
)
def test_a_copy_gets_the_first_answer_and_adds_nothing(admin_client, page, action, typed, model):
    before, form = model.objects.count(), form_at(admin_client, page) | typed
    first = admin_client.post(action, form)
    wipe_old_answers(timezone.now())
    second = admin_client.post(action, form)
    assert (second.status_code, second.text) == (first.status_code, first.text)
    assert second.get("Location") == first.get("Location")
    secrets = SECRET.findall(first.text)
    assert secrets or first.status_code == 302
    with later(minutes=1):
        wipe_old_answers(timezone.now())
        assert Submission.objects.get().answer == ""
        reloaded = admin_client.post(action, form, follow=True, headers={"Referer": page})
    assert reloaded.redirect_chain == [(first.get("Location", page), 302)]
    assert "was sent before" in reloaded.text
    assert not any(one in reloaded.text + str(Submission.objects.values()[0]) for one in secrets)
    assert model.objects.count() == before + 1


def test_other_values_a_fresh_form_and_a_script_all_act(admin_client):
    form = form_at(admin_client, KEYS) | {"service": "shop"}
    by_cookie = {"service": "shop", "csrfmiddlewaretoken": admin_client.cookies["csrftoken"].value}
    fresh = form_at(admin_client, KEYS) | {"service": "shop"}
    sent = [form, form | {"service": "wiki"}, fresh, *[by_cookie, {"service": "shop"}] * 2]
    for one in sent:
        admin_client.post(KEYS, one)
    assert ReportKey.objects.count() == len(sent)


def test_an_answer_is_given_again_only_to_its_session_and_only_at_once(admin_client):
    form = form_at(admin_client, KEYS) | {"service": "shop"}
    [key] = set(SECRET.findall(admin_client.post(KEYS, form).text))
    for other in (signed_in(user_in("viewer")), Client()):
        assert key not in other.post(KEYS, form, follow=True).text
    with later(minutes=1):
        assert key not in admin_client.post(KEYS, form, follow=True).text


def test_a_second_copy_of_a_sign_in_leads_where_the_first_did(db):
    client, path = Client(enforce_csrf_checks=True), "/accounts/login/?next=/tasks/"
    typed = {"username": user_in("viewer").username, "password": PASSWORD}
    form = form_at(client, path) | typed
    assert [client.post(path, form).get("Location") for _ in "12"] == ["/tasks/"] * 2
    assert "This form is out of date" in client.post("/accounts/logout/", form).text


def test_a_refused_form_may_be_sent_again(admin_client):
    MaintenanceWindow.objects.create(name="deploy")
    form = form_at(admin_client, WINDOWS) | WINDOW | {"name": "deploy"}
    assert admin_client.post(WINDOWS, form).status_code == 200
    MaintenanceWindow.objects.all().delete()
    assert admin_client.post(WINDOWS, form).status_code == 302


def test_a_channel_is_tested_once(admin_client, listen):
    hook = Hook(listen)
    channel = Channel.objects.create(name="ops", kind="webhook", url=hook.url)
    path = f"/admin/notifications/channel/{channel.pk}/change/"
    form = form_at(admin_client, path) | {"_test": "1"}
    answers = [admin_client.post(path, form, follow=True).text for _ in "12"]
    assert all("accepted the test" in text for text in answers)
    assert len(hook.requests) == 1


def test_the_recovery_codes_that_a_double_click_shows_are_the_stored_ones(db):
    client, path = signed_in(user_in("viewer")), "/accounts/two-factor/"
    form = form_at(client, path) | {"password": PASSWORD}
    form["code"] = TOTP(client.session["new_totp_secret"]).now()
    for _ in ("turning it on", "renewing them"):
        client.post(path, form)
        codes = re.findall(r"(?:[0-9a-f]{5}-){3}[0-9a-f]{5}", client.post(path, form).text)
        digests = [digest_of(code.replace("-", "")) for code in codes]
        assert digests == Authenticator.objects.get().recovery_digests
        form = form_at(client, path) | {"password": PASSWORD, "code": codes[0], "action": "renew"}


def test_a_double_click_on_a_new_password_signs_nobody_out(db):
    client, path = signed_in(user_in("viewer")), "/accounts/password/"
    typed = dict.fromkeys(["new_password1", "new_password2"], "a newer passphrase")
    form = form_at(client, path) | typed | {"old_password": PASSWORD}
    session = client.cookies["sessionid"].value
    client.post(path, form)
    client.cookies["sessionid"] = session  # The browser drops the first answer, cookies and all.
    assert client.post(path, form).url == "/accounts/"
    assert get_user(client).is_authenticated


def test_a_first_copy_that_never_finished_is_not_repeated_and_is_pruned(admin_client):
    form = form_at(admin_client, WINDOWS) | WINDOW
    admin_client.post(WINDOWS, form)
    Submission.objects.update(answer="", answered_at=None)
    with later(minutes=1):
        assert "has not finished" in admin_client.post(WINDOWS, form, follow=True).text
    assert MaintenanceWindow.objects.count() == 1
    for days, left in [(13, 1), (15, 0)]:
        prune_submissions(timezone.now() + timedelta(days=days))
        assert Submission.objects.count() == left


def test_every_form_in_a_template_has_the_token_that_makes_it_act_once():
    folder = settings.BASE_DIR / "templates"
    forms = [
        (file.name, form)
        for file in sorted(folder.rglob("*.html"))
        for form in re.findall(r"(?is)<form\b.*?</form>", file.read_text())
        if re.search(r"""(?i)method=["']?post""", form)
    ]
    assert len(forms) > 20
    assert [name for name, form in forms if not re.search(r"csrf_token|/fields.html", form)] == []


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_copies_at_one_instant_act_once_and_rivals_take_turns(make_truant, database):
    truant = make_truant(database)
    truant.create_admin()
    truant.serve(timer=False)
    session = truant.sign_in()

    def send_together(path, forms):
        def send(form):
            return requests.post(truant.url + path, form, cookies=session.cookies, timeout=60).text

        with ThreadPoolExecutor(len(forms)) as pool:
            return list(pool.map(send, forms))

    answers = send_together(KEYS, [form_at(session, truant.url + KEYS) | {"service": "shop"}] * 4)
    [key] = {SECRET.search(text)[0] for text in answers}
    listed = session.get(f"{truant.url}/admin/catalog/reportkey/", timeout=60).text
    assert (listed.count('name="_selected_action"'), f"{key[:4]}…" in listed) == (1, True)

    path = "/admin/catalog/defaults/1/change/"
    form = form_at(session, truant.url + path)
    answers = send_together(path, [form | {"missed_after": f"{n}h"} for n in (1, 2, 3, 4)])
    assert sum("Nothing was saved" in text for text in answers) == 3

    if database == "sqlite":
        truant.run("backup", "copy.sqlite3")
        with closing(sqlite3.connect(truant.folder / "copy.sqlite3")) as copy:
            assert copy.execute("SELECT * FROM dashboard_submission").fetchall() == []
