"""Single entries, written with one user's rights."""

import pytest

from dashboard.server.deployment import private_hosts
from notifications.models import Channel
from provisioning.config.caller import INSTANCE_ADMIN, Caller
from provisioning.config.editing import delete_entry, write_entry
from provisioning.config.entries import ConfigError, Conflict, Forbidden
from provisioning.config.sections.registry import SECTIONS_BY_NAME
from tests.factories import NOON
from truant.accounts.access import Access
from truant.accounts.models import Role
from truant.actors import Actor, Via
from truant.catalog.configuration import Origin
from truant.catalog.models import Service, Task

pytestmark = pytest.mark.django_db
BY = Actor("lead", Via.API)
ROOT = Caller(INSTANCE_ADMIN, BY, NOON)
UUID = "5f0c3a9e-8d1b-4c7a-9e2f-6b4d8a1c7e30"
HOOK = {"name": "chat", "kind": "webhook", "url": "http://127.0.0.1:1/"}


def write(section, table, caller=ROOT, row=None):
    return write_entry(SECTIONS_BY_NAME[section], table, caller, row)


@pytest.fixture
def lead():
    own = write("teams", {"name": "payments", "services": ["pay-*"]})
    write("teams", {"name": "hidden-team", "services": ["search"]})
    write("channels", HOOK | {"name": "hidden-channel", "team": "hidden-team"})
    write("tasks", {"service": "search", "name": "hidden-task", "uuid": UUID})
    return Caller(Access(team_roles={own.pk: Role.ADMIN}, has_teams=True), BY, NOON)


def test_an_edit_keeps_what_it_leaves_out_and_may_rename(monkeypatch):
    monkeypatch.setenv("HOME_KEY", "of the server")
    channel = write("channels", HOOK | {"secret": "${HOME_KEY}", "notices": False})
    edited = write("channels", {"name": "ops", "notices": None}, row=channel)
    assert (edited.pk, edited.name, edited.notices) == (channel.pk, "ops", True)
    assert (edited.url, edited.secret, edited.origin) == (HOOK["url"], "${HOME_KEY}", Origin.PERSON)
    other = write("channels", HOOK)
    for row in (None, other):
        with pytest.raises(Conflict, match="already exists"):
            write("channels", HOOK | {"name": "ops"}, row=row)
    delete_entry(SECTIONS_BY_NAME["channels"], other, ROOT)
    assert Channel.objects.get() == channel


def test_editing_a_task_leaves_its_reported_schedule_and_its_retirement_alone():
    task = write("tasks", {"service": "shop", "name": "mail", "every": "1h"})
    assert (task.origin, task.schedule_origin) == (Origin.PERSON, Origin.PERSON)
    Task.objects.update(schedule_origin=Origin.REPORT)
    delete_entry(SECTIONS_BY_NAME["tasks"], task, ROOT)
    task = write("tasks", {"tags": ["a"]}, row=task)
    assert (task.tags, task.every, task.schedule_origin) == (["a"], 3600, Origin.REPORT)
    assert task.retired_at == NOON
    assert write("tasks", {"every": None}, row=task).every is None


@pytest.mark.parametrize(
    ("section", "table", "kind", "words"),
    [
        ("connections", {"name": "a", "url": "http://127.0.0.1:1"}, Forbidden, "of the instance"),
        ("defaults", {"missed_after": "1m"}, Forbidden, "of the instance"),
        ("teams", {"name": "new"}, Forbidden, "of the instance"),
        ("tasks", {"service": "search", "name": "a"}, Forbidden, "no team of yours"),
        ("tasks", {"service": "pay-a", "name": "a", "uuid": UUID}, ConfigError, "cannot be used"),
        (
            "tasks",
            {"service": "pay-a", "name": "a", "completion_url": "http://127.0.0.1:1/{run_id}"},
            ConfigError,
            "private",
        ),
        ("channels", HOOK, ConfigError, "private"),
        ("overrides", {"task": "*", "team": "hiden-team"}, ConfigError, "there is no team"),
        ("rules", {"name": "a", "channels": ["hiden-channel"]}, ConfigError, "no channel"),
    ],
)
def test_a_teams_admin_gains_no_reach_and_learns_no_name(lead, section, table, kind, words):
    with pytest.raises(kind, match=words) as refusal:
        write(section, table, lead)
    assert "hidden" not in str(refusal.value)
    assert Service.objects.count() == 1


def test_a_teams_admin_writes_their_teams_rows_and_no_secret_follows_a_new_address(lead, settings):
    assert write("overrides", {"task": "*"}, lead).team.name == "payments"
    trusted = write("channels", HOOK | {"team": "payments", "secret": "s"})
    assert not write("channels", {"name": "ops"}, lead, trusted).is_restricted
    settings.ALLOWED_PRIVATE_HOSTS = private_hosts("127.0.0.1")
    with pytest.raises(ConfigError, match="secret: The address has changed"):
        write("channels", {"url": "http://127.0.0.1:2/"}, lead, trusted)
    with pytest.raises(Forbidden):
        write("channels", {"name": "mine"}, lead, Channel.objects.get(name="hidden-channel"))
    assert write("teams", {"viewers": ["finance"]}, lead, trusted.team).services == ["pay-*"]
    with pytest.raises(Forbidden):
        write("teams", {"services": ["*"]}, lead, trusted.team)
