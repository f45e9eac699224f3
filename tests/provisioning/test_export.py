"""An export applies with no change, here and on an empty instance, and holds no secret."""

# ruff: noqa: F811
import re
import tomllib
from contextlib import suppress
from random import Random

import pytest
import tomli_w
from django.core.management import CommandError
from django.db import transaction

from notifications.models import Channel, Rule
from provisioning.config.caller import INSTANCE_ADMIN, Caller
from provisioning.config.editing import write_entry
from provisioning.config.entries import ConfigError
from provisioning.config.sections.registry import SECTIONS, SECTIONS_BY_NAME
from tests.dashboard import callers
from tests.factories import NOON, TaskFactory, member_of
from tests.fuzz.entries import REQUIRED, optional_keys
from tests.provisioning.files import apply, channel, override, send, task  # noqa: F401
from tests.provisioning.test_apply import UUID, WHOLE
from tests.provisioning.test_teams import run
from truant.actors import Actor, Via
from truant.catalog.configuration import Origin
from truant.catalog.models import Task, Team

pytestmark = pytest.mark.django_db
BASE = (
    '[[connections]]\nname = "site"\nkind = "scrape"\nurl = "${CONNECTION_SITE_URL}"\n'
    + "".join(channel(name) for name in ("hook", "mail", "chat"))
    + '[[teams]]\nname = "pay"\nservices = ["pay"]\n'
)


def stored():
    return {
        section.name: {section.identity_of(row): section.table_of(row) for row in section.rows()}
        for section in SECTIONS
    }


def fill_every_section(random):
    caller = Caller(INSTANCE_ADMIN, Actor("ada", Via.API), NOON)
    for name, required in REQUIRED.items():
        written = 0
        for _ in range(300):
            optional = optional_keys(name) | ({"team": ["pay"]} if name != "teams" else {})
            keys = SECTIONS_BY_NAME[name].keys
            pools = required | {
                key: pool
                for key, pool in optional.items()
                if key in keys and not keys[key].secret and random.random() < 0.2
            }
            table = {key: random.choice(pool) for key, pool in pools.items()}
            if name == "connections":
                table["url"] = "http://127.0.0.1:1/"
            with suppress(ConfigError):
                write_entry(SECTIONS_BY_NAME[name], table, caller)
                written += 1
            if written == (4 if SECTIONS_BY_NAME[name].identity else 1):
                break
        assert written, name


@pytest.mark.parametrize("seed", range(4))
def test_any_configuration_survives_the_round_trip(apply, monkeypatch, time_machine, seed):
    time_machine.move_to(NOON, tick=False)
    monkeypatch.setenv("CONNECTION_SITE_URL", "http://127.0.0.1:1/")
    with transaction.atomic():
        apply(BASE)
        fill_every_section(Random(seed))
        before, exported = stored(), run("export")
        assert tomllib.loads(exported).keys() == {"snapshot", *SECTIONS_BY_NAME}
        assert "Left out" not in exported
        assert "No changes." in apply(exported, "--prune", name="export.toml")
        assert (stored(), run("export")) == (before, exported)
        transaction.set_rollback(True)
    for name in re.findall(r"\$\{(CONNECTION_\w+)", exported):
        monkeypatch.setenv(name, "http://127.0.0.1:1/")
    apply(exported)
    assert (stored(), run("export")) == (before, exported)


def test_secrets_become_variables_which_keep_the_stored_values_while_unset(apply, monkeypatch):
    monkeypatch.setenv("SECRET", "hunter2")
    hooks = [{"name": n, "kind": "webhook", "url": "http://127.0.0.1:1/"} for n in ("a-b", "a b")]
    apply(WHOLE + override("x", 'runbook = "http://wiki.example/${SECRET}"'), name="a.toml")
    apply(tomli_w.dumps({"channels": hooks}) + task("x", more=f'uuid = "{UUID}"'), name="b.toml")
    before, exported = stored(), run("export")
    assert not re.search(f"hunter2|127.0.0.1|{UUID}", exported)
    names = re.findall(r"\$\{(\w+)", exported)
    assert len(set(names)) == len(names) == 9
    assert "No changes." in apply(exported, "--check")
    apply(exported)
    assert stored() == before
    with pytest.raises(CommandError, match="CHANNEL_OPS_URL is not set"):
        apply(exported.replace("snapshot = true", ""))
    monkeypatch.setenv("CHANNEL_OPS_URL", "http://127.0.0.1:1/new")
    with pytest.raises(CommandError, match=r'"a.toml" owns this'):
        apply(exported)
    Channel.objects.filter(name="a b").delete()
    with pytest.raises(CommandError, match=r"CHANNEL_A_B_URL_\w{8} is not set"):
        apply(exported)


def test_what_truant_learned_or_cannot_apply_is_left_out(apply):
    TaskFactory(name="learned", every=60, schedule_origin=Origin.REPORT)
    TaskFactory(name="retired", origin=Origin.PERSON, retired_at=NOON)
    TaskFactory(name="tagged", tags=["a"], every=60, schedule_origin=Origin.REPORT)
    Rule.objects.create(name="orphan")
    exported = run("export")
    [entry] = tomllib.loads(exported)["tasks"]
    assert (entry["name"], "every" in entry) == ("tagged", False)
    assert "# Left out, since it would not apply: [[rules]] orphan" in exported
    assert apply(exported) == "No changes.\n"
    assert Task.objects.get(name="tagged").schedule_origin == Origin.REPORT


def test_a_teams_admin_exports_only_their_team_and_it_applies(apply):
    hook = '[[channels]]\nteam = "pay"\nname = "h"\nkind = "webhook"\nurl = "http://127.0.0.1:1/"\n'
    teams = '[[teams]]\nname = "pay"\nservices = ["pay"]\n[[teams]]\nname = "hidden"\n'
    others = channel("hidden") + override("hidden", 'team = "hidden"') + task("hidden")
    apply(teams + hook + task("a", "pay") + others + '[defaults]\nmissed_after = "9m"')
    lead = callers.Caller(member_of(Team.objects.get(name="pay"), "admin"))
    exported = lead.get("/api/v1/config/export").json()["toml"]
    assert tomllib.loads(exported).keys() == {"snapshot", "teams", "tasks", "channels"}
    assert "hidden" not in exported
    assert send(lead, exported, prune=True).json()["changes"] == []
    assert not Channel.objects.get(name="h").is_restricted
    responder = callers.Caller(callers.user_in("responder"))
    assert responder.get("/api/v1/config/export").status_code == 403
