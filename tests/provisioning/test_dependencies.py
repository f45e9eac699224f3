"""Declaring `after`: in a file, as an entry of the API, and in the admin."""

import pytest

from provisioning.config.applying import Options, apply_file
from provisioning.config.caller import INSTANCE_ADMIN, Caller
from provisioning.config.entries import ConfigError
from provisioning.config.file_format.exporting import export_config
from provisioning.config.files import ConfigFile
from tests.factories import NOON, TaskFactory, TeamFactory, member_of
from tests.support.admin import errors_of, form_at, submit
from truant.accounts.access import Access
from truant.accounts.models import Role
from truant.actors import Actor, Via
from truant.catalog.audit.entries import AuditEntry
from truant.catalog.dependencies.links import links_of
from truant.catalog.models import Task

pytestmark = pytest.mark.django_db
ANA = Actor("ana", Via.FILE)


def apply(tasks, file="a.toml", access=INSTANCE_ADMIN, prune=False):
    """`tasks` maps "service name" to its `after`."""
    entries = [
        {**dict(zip(["service", "name"], key.split(), strict=True)), "after": after}
        for key, after in tasks.items()
    ]
    config = ConfigFile(file, {"tasks": entries})
    return apply_file(config, Caller(access, ANA, NOON), Options(prune=prune))


def upstreams(name):
    pk = Task.objects.get(name=name).pk
    found = (Task.objects.filter(pk=link.upstream_id).first() for link in links_of([pk])[pk])
    return [task and f"{task.service.name} {task.name}" for task in found]


def test_names_with_slashes_and_tasks_that_come_later():
    after = ["extract", "warehouse/dump", "db/users", "warehouse/a/b", "eu/shop/sync"]
    others = ["shop extract", "warehouse dump", "shop db/users", "warehouse a/b", "eu/shop sync"]
    tasks = {"shop load": after, "db users": [], **{name: [] for name in others}}
    assert apply(tasks).warnings == []
    assert upstreams("load") == others
    assert apply(tasks).changes == []


@pytest.mark.parametrize(
    ("reference", "hint"),
    [
        ("extrcat", 'is called "extrcat" yet. Did you mean "extract"?'),
        ("dump", 'Did you mean "warehouse/dump"?'),
        ("trial", "One in staging is"),
        ("old", '"old" is retired'),
    ],
)
def test_a_doubtful_name_is_pointed_out(reference, hint):
    TaskFactory(name="trial", service__environment="staging")
    TaskFactory(name="old", retired_at=NOON)
    [warning] = apply({"shop load": [reference], "shop extract": [], "warehouse dump": []}).warnings
    assert hint in warning


def test_a_cycle_is_refused_whichever_file_closes_it():
    with pytest.raises(ConfigError, match="cycle: a after a"):
        apply({"shop a": ["shop/a"]})
    apply({"shop a": ["b"], "shop b": ["far/c"]})
    with pytest.raises(ConfigError, match=r"after: .*cycle: c after shop/a after shop/b after c\."):
        apply({"far c": ["shop/a"]}, "b.toml")
    assert not Task.objects.filter(name="c").exists()
    apply({"shop a": [], "shop b": ["a"]})
    apply({"shop a": ["b"]}, prune=True)


def test_the_admin_saves_it_and_names_a_cycle(admin_client):
    apply({"shop a": ["b"], "shop b": []})
    url = f"/admin/catalog/task/{Task.objects.get(name='b').pk}/change/"
    refused = submit(admin_client, url, after="a")
    assert errors_of(refused) == {"after": ["This would make a cycle: b after a after b."]}
    assert submit(admin_client, url, after="c\r\nc").status_code == 302
    assert upstreams("b") == [None]
    assert "is called &quot;c&quot; yet" in admin_client.get(url).text


def test_a_teams_admin_neither_sees_nor_changes_a_link_to_another_team(client):
    lead = member_of(team := TeamFactory(services=["shop"]), Role.ADMIN)
    client.force_login(lead, backend="django.contrib.auth.backends.ModelBackend")
    apply({"shop a": ["vault/secret"], "vault secret": ["shop/b"], "shop b": [], "shop c": []})
    url = "/admin/catalog/task/{}/change/".format
    a, b = (url(Task.objects.get(name=name).pk) for name in "ab")
    assert form_at(client, a)["after"] == ""
    assert submit(client, a, after="c").status_code == 302
    assert upstreams("a") == ["shop c", "vault secret"]
    for guess in ("vault/secret", "vault/other"):
        answer = errors_of(submit(client, a, after=guess))
        assert answer == {"after": [f'No task of your teams is called "{guess}".']}
    assert "b after a after … after b" in str(errors_of(submit(client, b, after="a")))
    Task.objects.update(config_file="")
    applied = apply({"shop a": ["secre"]}, "own.toml", Access.of(lead))
    assert "vault" not in str(applied) + export_config(Caller(Access.of(lead), ANA, NOON))
    assert upstreams("a") == [None, "vault secret"]
    assert "vault" not in str(list(AuditEntry.objects.filter(team_id=team.pk).values()))
