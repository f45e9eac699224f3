"""A form whose row has changed is refused, and can then be saved knowingly."""

from html import unescape

import pytest
from django.contrib import admin
from django.contrib.auth.models import User
from django.utils import timezone

from notifications.models import Channel
from tests.dashboard.callers import Caller, signed_in, user_in
from tests.dashboard.company import add_rows_of_the_instance, add_team
from tests.dashboard.views.scene import troubled
from tests.factories import TaskFactory, TeamFactory, member_of
from tests.support.admin import errors_of, form_at, form_in, page_of, submit
from truant.accounts.models import ApiToken
from truant.catalog.audit.entries import AuditEntry
from truant.catalog.models import Override, Task
from truant.judge.kinds import Kind


@pytest.fixture
def colleague(db):
    return signed_in(user_in("admin", "colleague"))


def test_two_admins_save_one_override(admin_client, colleague):
    path = page_of(Override.objects.create(task="sync:*", thresholds={"missed_after": 600.0}))
    form = form_at(admin_client, path) | {"missed_after": "30m", "runbook": "https://wiki.example/"}
    submit(colleague, path, missed_after="20m", severity="critical")
    refused = admin_client.post(path, form)
    _, *changes = errors_of(refused)["__all__"]
    assert sorted(text.partition(" on ")[0] for text in changes) == [
        "Missed after was changed from “10m” to “20m” by colleague in the admin",
        "Severity was changed from blank to “Critical” by colleague in the admin",
    ]
    assert Override.objects.get().thresholds == {"missed_after": 1200}

    assert admin_client.post(path, form_in(refused)).status_code == 302
    saved = Override.objects.values_list("thresholds", "severity", "runbook").get()
    assert saved == ({"missed_after": 1800}, "critical", "https://wiki.example/")


def test_the_same_change_by_both_is_no_conflict(admin_client, colleague):
    path = page_of(Override.objects.create(task="sync"))
    form = form_at(admin_client, path)
    submit(colleague, path, deadline="1h")
    assert admin_client.post(path, form | {"deadline": "1h"}).status_code == 302


def test_a_secret_that_the_api_changed_is_named_and_never_shown(admin_client):
    channel = Channel.objects.create(name="ops", kind="webhook", url="https://a.example/first")
    form = form_at(admin_client, path := page_of(channel)) | {"name": "mine"}
    body = {"url": "https://a.example/second"}
    api = Caller(user_in("admin", "robot"))
    assert api.patch(f"/api/v1/channels/{channel.pk}", body, "application/json").status_code == 200
    refused = admin_client.post(path, form)
    assert "URL was changed by robot through the API" in refused.text
    assert "a.example" not in refused.text
    admin_client.post(path, form_in(refused))
    assert Channel.objects.values_list("name", "url").get() == ("mine", body["url"])


def test_a_team_admin_does_not_undo_a_removal_from_the_team(colleague):
    team = TeamFactory(name="pay", services=["pay"])
    lead = signed_in(member_of(team, "admin"))
    submit(colleague, path := page_of(team), viewers="leaver")
    form = form_at(lead, path) | {"responders": "joiner"}
    submit(colleague, path, viewers="")
    refused = lead.post(path, form)
    assert "from “leaver” to blank by colleague" in refused.text
    lead.post(path, form_in(refused))
    team.refresh_from_db()
    assert (team.viewers, team.responders) == ([], ["joiner"])


def test_a_stale_form_does_not_bring_a_user_back(admin_client, colleague):
    path = page_of(user_in("viewer"))
    form = form_at(admin_client, path) | {"email": "a@example.com"}
    submit(colleague, path, is_active="", groups=[])
    refused = admin_client.post(path, form)
    assert "from on to off by colleague" in refused.text
    assert "from “viewer” to blank" in str(errors_of(refused)).lower()
    admin_client.post(path, form_in(refused))
    saved = User.objects.filter(username="viewer").values_list("email", "is_active", "groups")
    assert saved.get() == ("a@example.com", False, None)


def test_what_was_typed_for_a_deleted_row_can_be_added_again(admin_client, colleague):
    path = page_of(Override.objects.create(task="sync"))
    form = form_at(admin_client, path) | {"deadline": "1h"}
    colleague.post(path.replace("change", "delete"), {"post": "yes"})
    refused = admin_client.post(path, form)
    assert "this override was deleted by colleague" in refused.text
    assert not Override.objects.exists()
    admin_client.post(refused.context["form_url"], form_in(refused))
    assert Override.objects.values_list("task", "thresholds").get() == ("sync", {"deadline": 3600})


def test_only_a_persons_change_of_a_schedule_makes_its_form_stale(admin_client, colleague):
    path = page_of(TaskFactory(schedule="0 1 * * *"))
    form = form_at(admin_client, path) | {"description": "Mine"}
    Task.objects.update(schedule="0 2 * * *", last_start=5)
    assert admin_client.post(path, form).status_code == 302
    assert Task.objects.values_list("schedule", "last_start").get() == ("0 2 * * *", 5)
    form = form_at(admin_client, path)
    submit(colleague, path, schedule="0 3 * * *")
    assert "from “0 2 * * *” to “0 3 * * *”" in admin_client.post(path, form).text


def test_a_sign_in_or_a_use_makes_no_form_stale(admin_client):
    Caller(user := user_in("viewer"))
    for row, column in [(user, "last_login"), (ApiToken.objects.get(), "last_used_at")]:
        form = form_at(admin_client, page_of(row))
        rows, now = type(row).objects.filter(pk=row.pk), timezone.now()
        rows.update(**{column: now})
        assert admin_client.post(page_of(row), form).status_code == 302
        assert rows.values_list(column, flat=True).get() == now


def test_the_allow_page_is_refused_after_a_colleagues_value(admin_client, colleague):
    path = f"/issues/{troubled('sync', Kind.OVERRUNNING).pk}/allow/"
    form = form_at(admin_client, path) | {"value": "3h"}
    submit(colleague, path, value="5h")
    refused = admin_client.post(path, form)
    assert "from blank to “5h” by colleague" in unescape(refused.text)
    admin_client.post(path, form_in(refused))
    assert Override.objects.get().thresholds == {"overrun_after": 3 * 3600}


def test_every_admin_form_is_guarded_and_changes_nothing_if_untouched(admin_client):
    add_team("pay")
    add_rows_of_the_instance("pay")
    Caller(user_in("viewer"))
    entries, saved = AuditEntry.objects.count(), set()
    for model, its_admin in admin.site._registry.items():
        if its_admin.has_audit_log and (row := model.objects.order_by("pk").last()):
            page = admin_client.get(page_of(row))
            if 'name="_save"' in page.text:
                form = form_in(page)
                assert "as-shown" in form, model
                answer = admin_client.post(page_of(row), form)
                assert answer.status_code == 302, (model, errors_of(answer))
                saved.add(model._meta.model_name)
    assert saved >= {"user", "team", "task", "override", "channel", "rule", "maintenancewindow"}
    assert list(AuditEntry.objects.order_by("pk").values("kind", "changes")[entries:]) == []
