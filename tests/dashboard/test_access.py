import logging
import re
from datetime import timedelta
from io import StringIO

import pytest
import time_machine
from axes.models import AccessAttempt
from django.contrib.auth.models import Group, Permission, User
from django.core.management import CommandError, call_command
from django.test import Client
from django.utils import timezone

from dashboard.server.logs.redaction import RedactingFormatter
from tests.dashboard.callers import Caller, signed_in, user_in
from tests.support.instance import PASSWORD
from truant.accounts.models import ApiToken
from truant.accounts.roles import RESPOND

pytestmark = pytest.mark.django_db


def command(*args):
    call_command("token", *args, stdout=(out := StringIO()))
    return out.getvalue()


def status_with(token):
    return Client().get("/api/v1/tasks", headers={"Authorization": f"Bearer {token}"}).status_code


def sign_in(name, password=PASSWORD, address="127.0.0.1", path="/accounts/login/"):
    return (
        Client()
        .post(path, {"username": name, "password": password}, REMOTE_ADDR=address)
        .status_code
    )


def test_each_role_has_its_permissions():
    assert user_in("viewer").get_all_permissions() == set()
    assert user_in("responder").get_all_permissions() == {RESPOND}
    assert len(user_in("admin").get_all_permissions()) == Permission.objects.count()


def test_the_first_migrate_gives_admins_every_permission(truant):
    missing = "Permission.objects.exclude(group__name='admin').count()"
    assert truant.python(f"from django.contrib.auth.models import *; print({missing})") == "0"


def test_the_admin_opens_to_the_admin_role_and_closes_when_it_is_taken_away():
    user, admins = user_in("responder"), Group.objects.get(name="admin")
    client = signed_in(user)
    for change, status in [
        (lambda: None, 302),
        (lambda: user.groups.add(admins), 200),
        (user.groups.clear, 302),
        (lambda: admins.user_set.add(user), 200),
        (admins.user_set.clear, 302),
    ]:
        change()
        assert client.get("/admin/auth/user/").status_code == status


def test_an_admin_adds_a_user_with_a_role():
    form = {"username": "standby", "password1": PASSWORD, "password2": PASSWORD}
    form["groups"] = Group.objects.get(name="admin").pk
    client = signed_in(user_in("admin"))
    assert client.post("/admin/auth/user/add/", form, follow=True).status_code == 200
    assert User.objects.get(username="standby").is_staff
    assert sign_in("standby") == 302


def test_a_token_is_printed_once_stored_hashed_and_can_be_revoked():
    user_in("viewer")
    token = command("create", "viewer", "--name", "deploys").removesuffix("\n")
    assert status_with(token) == 200
    assert token[11:] not in str(ApiToken.objects.values()) + command("list")
    assert re.search(rf"{token[:11]} +viewer +deploys +\S+Z +\S+Z +-", command("list"))
    command("revoke", str(ApiToken.objects.get().pk))
    assert status_with(token) == 401


def test_a_token_dies_with_its_users_account():
    caller = Caller(user_in("admin"))
    User.objects.update(is_active=False)
    assert status_with(caller.token) == caller.get("/metrics").status_code == 401
    with pytest.raises(CommandError, match="deactivated"):
        command("create", "admin")


def test_a_token_may_be_read_only_and_may_expire():
    user_in("admin")
    token = command("create", "admin", "--read-only", "--expires", "2d").strip()
    assert re.search(r"- +\S+Z +yes$", command("list"))
    assert ApiToken.objects.get().read_only
    for days, status in [(1.9, 200), (2.1, 401)]:
        with time_machine.travel(timezone.now() + timedelta(days=days)):
            assert status_with(token) == status


@pytest.mark.parametrize("is_deactivated_by_sql", [False, True])
def test_nothing_signs_in_again_when_a_user_is_activated_again(is_deactivated_by_sql):
    user, bystander = user_in("viewer"), signed_in(user_in("admin"))
    browser, caller = signed_in(user), Caller(user)
    user.save()
    assert browser.get("/tasks/").status_code == status_with(caller.token) == 200
    user.is_active = False
    User.objects.filter(pk=user.pk).update(
        is_active=False
    ) if is_deactivated_by_sql else user.save()
    user.is_active = True
    user.save()
    assert (browser.get("/tasks/").status_code, status_with(caller.token)) == (302, 401)
    assert bystander.get("/tasks/").status_code == 200


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["create", "nobody"], 'no user "nobody"'),
        (["create", "viewer", "--name", "x" * 101], "--name: .* 100 characters"),
        (["create", "viewer", "--expires", "soon"], "--expires: .* not a duration"),
        (["create", "viewer", "--expires", "0"], "--expires: .* above zero"),
        (["revoke", "9" * 30], "no token"),
    ],
)
def test_the_token_command_names_what_is_wrong(args, cause):
    user_in("viewer")
    with pytest.raises(CommandError, match=cause):
        command(*args)


def test_the_admin_shows_a_new_token_once_and_revokes_it():
    client, path = signed_in(user_in("admin")), "/admin/dashboard/apitoken/"
    answer = client.post(f"{path}add/", {"user": user_in("viewer").pk})
    token, pk = re.search(r"truant_\w{40}", answer.text)[0], ApiToken.objects.get().pk
    assert status_with(token) == 200
    assert "no-store" in answer["Cache-Control"]
    assert token not in client.get(path).text + client.get(f"{path}{pk}/change/").text
    client.post(path, {"action": "revoke", "_selected_action": pk})
    assert status_with(token) == 401


@pytest.mark.parametrize("path", ["/admin/dashboard/apitoken/add/", "/accounts/tokens/new/"])
def test_a_form_that_is_sent_twice_makes_one_token(path):
    client = signed_in(user := user_in("admin"))
    form = {"user": user.pk, "read_only": "on", "expires": "90d", "csrfmiddlewaretoken": "one"}
    first, second = (re.search(r"truant_\w{40}", client.post(path, form).text)[0] for _ in "12")
    assert first == second, "after a double click, the browser shows only the second answer"
    with time_machine.travel(timezone.now() + timedelta(minutes=1)):
        reloaded = client.post(path, form, follow=True).text
    assert "was sent before" in reloaded
    assert first not in reloaded
    token = ApiToken.objects.get()
    assert token.read_only
    assert round((token.expires_at - token.created_at) / timedelta(days=1)) == 90
    assert first not in client.post(path, form | {"csrfmiddlewaretoken": "two"}).text
    assert ApiToken.objects.count() == 2


@pytest.mark.parametrize("path", ["/accounts/login/", "/admin/login/"])
def test_failures_lock_one_user_at_one_address_for_a_while(path):
    user_in("admin", "oncall"), user_in("admin", "standby")
    assert [sign_in("oncall", "wrong", path=path) for _ in range(5)] == [200] * 4 + [429]
    assert sign_in("oncall", path=path) == 429
    assert sign_in("standby", path=path) == 302, "behind a proxy, everyone has this address"
    assert sign_in("oncall", address="127.0.0.2", path=path) == 302
    with time_machine.travel(timezone.now() + timedelta(minutes=10)):
        assert sign_in("oncall", path=path) == 429
    with time_machine.travel(timezone.now() + timedelta(minutes=16)):
        assert sign_in("oncall", path=path) == 302


def test_changing_address_buys_only_so_many_guesses():
    user_in("viewer"), user_in("admin")
    statuses = [sign_in("viewer", "wrong", f"127.0.1.{number}") for number in range(50)]
    assert statuses == [200] * 49 + [429]
    assert (sign_in("viewer"), sign_in("admin")) == (429, 302)


def test_an_admin_lifts_a_lock():
    user_in("viewer")
    for _ in range(5):
        sign_in("viewer", "wrong", address="unknown")
    assert sign_in("viewer", address="unknown") == 429
    path = f"/admin/axes/accessattempt/{AccessAttempt.objects.get().pk}/delete/"
    assert signed_in(user_in("admin")).post(path, {"post": "yes"}).status_code == 302
    assert sign_in("viewer", address="unknown") == 302


@pytest.mark.parametrize(
    "line",
    [
        "/events/{}", "/queues/{}", "/ping/{}/nightly/start", "/api/1/cron/nightly/{}/",
        "/api/1/envelope/?sentry_key={}", "/health/schedule?service=a&token={}", "Bearer truant_{}",
    ],
)  # fmt: skip
def test_the_log_hides_keys_and_tokens(line):
    secret = "0123456789" * 4
    record = logging.makeLogRecord({"msg": "Failed: %s", "args": (line.format(secret),)})
    written = RedactingFormatter().format(record)
    assert secret not in written
    assert "[hidden]" in written


def test_the_deployment_check_is_clean_on_https(truant):
    truant.run("check", "--deploy", "--fail-level", "WARNING", SITE_URL="https://truant.example")
