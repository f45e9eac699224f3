"""Each change of configuration leaves an entry, through whichever interface, and no secret."""

import json
import re
from datetime import timedelta
from importlib import import_module
from io import StringIO
from uuid import uuid4

import pytest
from axes.models import AccessAttempt
from django.apps import apps
from django.contrib import admin
from django.contrib.admin.models import CHANGE, LogEntry
from django.contrib.auth.models import Group, User
from django.core.management import CommandError, call_command
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from pyotp import TOTP

from dashboard.admin.frame.audited import AuditedAdmin
from notifications.models import Channel, MaintenanceWindow, Rule
from provisioning.config.sections.registry import SECTIONS
from provisioning.importers.healthchecks import import_checks
from provisioning.importers.healthchecks_api import Check
from scanner.default_connection import follow_setting
from tests.dashboard.callers import Caller, signed_in
from tests.factories import NOON, TaskFactory, TeamFactory, UserFactory, member_of
from tests.support.admin import act, submit
from truant.accounts.models import ApiToken
from truant.accounts.outside import Identity, admit
from truant.accounts.tokens import issue_token
from truant.accounts.totp import enable_totp, new_secret
from truant.actors import CHECK_IN, TRUANT, Actor, Via
from truant.catalog.audit.entries import Audited, AuditEntry, kind_of_row
from truant.catalog.audit.values import audited_defaults
from truant.catalog.models import Override, ReportKey, Service, Task, Team
from truant.catalog.operations import save_tasks
from truant.db.leases import hold
from truant.runs.models import Lane
from truant.runs.retention.job import clean_up

pytestmark = pytest.mark.django_db
LOG = "/admin/catalog/auditentry/"
EVERY_SECTION = """
teams = [{ name = "payments", services = ["pay-*"] }]
defaults = { missed_after = "10m" }
overrides = [{ task = "sync:*", runbook = "https://wiki.example/${HIDDEN}" }]
rules = [{ name = "pages", channels = ["ops"] }]
maintenance = [{ name = "nightly", schedule = "0 2 * * *", duration = "1h" }]
digest = { to = ["${HIDDEN}@example.com"] }
cost_centers = [{ old = "a", new = "b", date = 2027-01-01 }]
timestamps = [{ service = "shop", name = "dump", connection = "prod", metric = "a", every = "1h" }]
[[connections]]
name = "prod"
url = "http://sesame:sesame@127.0.0.1:1/sesame?key=sesame"
bearer_token = "sesame"
headers = { X-Sesame = "sesame" }
[[tasks]]
service = "shop"
name = "export"
every = "1h"
completion_url = "http://127.0.0.1:1/sesame/{run_id}"
[[channels]]
name = "ops"
kind = "webhook"
url = "http://127.0.0.1:1/sesame"
secret = "${HIDDEN}"
"""


def run(*arguments, **options):
    call_command(*arguments, stdout=(out := StringIO()), **options)
    return out.getvalue()


@pytest.fixture
def apply(tmp_path, monkeypatch):
    monkeypatch.setenv("HIDDEN", "sesame")

    def apply(text, *flags):
        (tmp_path / "truant.toml").write_text(text)
        run("apply", tmp_path / "truant.toml", "--by", "ada", *flags)

    return apply


@pytest.fixture
def news():
    """Returns the entries since its last call, in words, once it has checked who made them."""
    seen = set()

    def news(via=None, by=None):
        entries = list(AuditEntry.objects.exclude(pk__in=seen).order_by("id"))
        seen.update(entry.pk for entry in entries)
        assert "sesame" not in repr(list(AuditEntry.objects.values())).lower()
        assert not LogEntry.objects.exists()
        assert via is None or {(entry.via, entry.by) for entry in entries} == {(via, by)}
        return ["; ".join([str(entry), *entry.changes_in_words()]) for entry in entries]

    return news


def test_every_section_is_recorded_when_added_and_when_pruned(apply, news):
    kinds = {kind_of_row(section.model) for section in SECTIONS}
    apply(EVERY_SECTION)
    added = "Added task export; service: shop (production); name: export; every: 1h"
    assert f"{added}; completion_url: •••" in news("file", "ada")
    assert sorted(AuditEntry.objects.values_list("kind", flat=True)) == sorted(kinds)
    apply(EVERY_SECTION)
    assert news() == []
    apply("", "--prune")
    assert "Deleted rule pages" in " ".join(news("file", "ada"))
    assert {entry.kind for entry in AuditEntry.objects.exclude(action="add")} == kinds


def test_a_dry_run_a_failed_apply_and_a_report_leave_nothing(apply, news):
    apply(EVERY_SECTION, "--dry-run")
    with pytest.raises(CommandError):
        apply(EVERY_SECTION.replace('["ops"]', '["gone"]'))
    task = Task.objects.get(pk=TaskFactory().pk)
    task.every = 60.0
    save_tasks([task], NOON, CHECK_IN)
    assert news() == []


@pytest.mark.parametrize(
    ("old", "new", "entry"),
    [
        ('"10m"', '"1h"', "defaults Default thresholds; missed_after: 10m → 1h"),
        ('["pay-*"]', '["pay-*", "tax"]', "team payments; services: pay-* → pay-*, tax"),
        ('duration = "1h"', 'duration = "2h"', "maintenance window nightly; duration: 1h → 2h"),
        ('1/sesame"', '2/sesame2"', "channel ops; url: changed (secret)"),
        ('secret = "${HIDDEN}"', "", "channel ops; secret: ••• → unset"),
        ('"${HIDDEN}@', '"ada@', "digest settings Digest settings; to: ••• → ada@example.com"),
        (
            '/${HIDDEN}"',
            '/a?k=sesame"',
            "override sync:*; runbook: ••• → https://wiki.example/a?•••",
        ),
    ],
)
def test_an_entry_says_from_what_to_what(apply, news, old, new, entry):
    apply(EVERY_SECTION), news()
    apply(EVERY_SECTION.replace(old, new))
    assert news("file", "ada") == [f"Changed {entry}"]


def test_a_value_from_a_variable_stays_hidden_when_a_person_edits_it(apply, news, admin_client):
    apply(EVERY_SECTION), news()
    url = f"/admin/catalog/override/{Override.objects.get().pk}/change/"
    for runbook in ("sesame/2", "sesame/3"):
        submit(admin_client, url, runbook=f"https://wiki.example/{runbook}")
        assert news() == ["Changed override sync:*; runbook: changed (secret)"]


def test_a_field_that_looks_secret_is_declared_so():
    for model in filter(lambda model: issubclass(model, Audited), apps.get_models()):
        suspects = filter(
            re.compile("url|pass|secret|token|header").search, audited_defaults(model)
        )
        assert set(suspects) <= set(model.SECRET_FIELDS), model


def test_only_the_rows_that_moved_have_an_entry_for_the_order(apply, news, admin_client):
    def overrides(names):
        return "".join(f'[[overrides]]\ntask = "{name}*"\n' for name in names)

    apply(overrides("abcd")), news()
    apply(overrides("dabc"))
    assert news() == ["Changed override d*; position: 4 → 1"]
    admin_client.post(f"/admin/catalog/override/{Override.objects.get(task='b*').pk}/move/up/")
    assert news("admin", "admin") == ["Changed override b*; position: 3 → 2"]


def test_more_tasks_cost_the_log_no_more_statements(apply):
    def statements(count):
        text = "".join(f'[[tasks]]\nservice = "s{count}"\nname = "t{n}"\n' for n in range(count))
        with CaptureQueriesContext(connection) as queries:
            apply(text)
        return len([one for one in queries if 'INTO "catalog_task"' not in one["sql"]])

    statements(1)  # Both of the next files then find tasks that they no longer name.
    assert statements(2) == statements(300)
    assert AuditEntry.objects.count() == 303


def test_every_admin_form_records_what_it_adds_and_deletes(admin_client, news, settings):
    settings.PROXY_USER_HEADER = "X-User"
    url, someone = "http://127.0.0.1:1/sesame", UserFactory().pk
    password = dict.fromkeys(["password1", "password2"], "open-sesame-42")
    forms = {
        "catalog/service": {"name": "shop"},
        "catalog/task": {"name": "export", "service": TaskFactory(service__name="a").service_id},
        "catalog/override": {"task": "sync:*"},
        "catalog/reportkey": {"service": "shop"},
        "catalog/statuslink": {"service": "shop"},
        "catalog/team": {"name": "payments", "services": "pay-*"},
        "scanner/connection": {"name": "prod", "url": url},
        "scanner/timestamp": {"service": "shop", "name": "dump", "metric": "a", "every": "1h"},
        "notifications/channel": {"name": "ops", "kind": "webhook", "url": url},
        "notifications/rule": {"name": "pages"},
        "notifications/maintenancewindow": {"schedule": "0 2 * * *", "duration": "1h"},
        "notifications/digestsettings": {"to": "ada@example.com"},
        "dashboard/apitoken": {"user": someone},
        "dashboard/outsideaccount": {"user": someone, "subject": "ada"},
        "auth/user": {"username": "bob", **password},
        "auth/group": {"name": "auditors"},
    }
    assert all(isinstance(page, AuditedAdmin) for page in admin.site._registry.values())
    offered = re.findall(r"/admin/(\w+/\w+)/add/", admin_client.get("/admin/").text)
    assert set(offered) <= forms.keys()
    added = []
    for path, typed in forms.items():
        model = apps.get_model(*path.split("/"))
        for field, other in {"connection": "scanner.Connection", "channels": Channel}.items():
            if hasattr(model, field):
                other = apps.get_model(other) if isinstance(other, str) else other
                typed[field] = other.objects.get().pk
        submit(admin_client, f"/admin/{path}/add/", **typed)
        assert len(news("admin", "admin")) == 1, path
        added.append((path, entry := AuditEntry.objects.first()))
        assert (entry.action, entry.kind) == ("add", kind_of_row(model))
    kept = ("catalog/reportkey", "catalog/statuslink", "notifications/digestsettings")
    for path, entry in reversed([one for one in added if one[0] not in kept]):
        admin_client.post(f"/admin/{path}/{entry.row_id}/delete/", {"post": "yes"})
        assert news("admin", "admin")[-1].startswith(str(entry).replace("Added", "Deleted"))


def test_the_admin_records_channels_of_a_rule_defaults_and_actions(apply, admin_client, news):
    apply(EVERY_SECTION), run("key", "create", "shop"), run("maintenance", "shop", "--for", "1h")
    chat = Channel.objects.create(name="chat", kind="webhook", url="http://127.0.0.1:1")
    news()
    url = f"/admin/notifications/rule/{Rule.objects.get().pk}/change/"
    for expected in (["Changed rule pages; channels: ops → chat, ops"], []):
        submit(admin_client, url, channels=[one.pk for one in Channel.objects.all()])
        assert news() == expected
    admin_client.post(f"/admin/notifications/channel/{chat.pk}/delete/", {"post": "yes"})
    assert news()[0] == "Changed rule pages; channels: chat, ops → ops"
    submit(admin_client, "/admin/catalog/defaults/1/change/", missed_after="1h")
    assert news() == ["Changed defaults Default thresholds; missed_after: 10m → 1h"]
    for model, action, change in [
        (Task, "retire", "retired_at: unset → 2"),
        (Task, "judge_again", "Z → unset"),
        (Service, "retire", "retired_at: unset → 2"),
        (Service, "judge_again", "Z → unset"),
        (ReportKey, "revoke", "revoked_at: unset → 2"),
        (MaintenanceWindow, "end_now", "ended_at: unset → 2"),
    ]:
        act(
            admin_client,
            f"/admin/{model._meta.label_lower.replace('.', '/')}/",
            action,
            model.objects.all(),
        )
        assert all(change in entry for entry in news("admin", "admin")), (model, action)


def test_commands_record_their_changes(news, monkeypatch):
    TaskFactory(name="export"), TeamFactory(name="payments", viewers=["bob"])
    monkeypatch.setenv("SUDO_USER", "ada")
    monkeypatch.setattr("getpass.getpass", lambda prompt: "open-sesame-42")
    for line, *expected in [
        (
            "user add bob",
            "Added user bob; username: bob; password: •••",
            "bob as viewer of payments",
        ),
        ("user role bob responder", "roles: unset → responder"),
        ("changepassword bob", "Changed user bob; password: changed (secret)"),
        ("token create bob --read-only", "read_only: true"),
        ("user link bob b --proxy", "Added outside account b at proxy; user: bob"),
        ("user unlink bob", "Deleted outside account"),
        ("user deactivate bob", "is_active: true → false; tokens: truant_"),
        ("createsuperuser --noinput --username root --email r@example.com", "is_superuser: true"),
        ("key create shop", "Added report key"),
        ("maintenance shop --for 1h", "Added maintenance window"),
        ("maintenance shop --end", "ended_at: unset →"),
        ("task retire export", "Changed task export; retired_at: unset →"),
        ("task unretire export", "→ unset"),
        ("service retire shop", "Changed service shop", "Changed task export"),
        ("service unretire shop", "Changed service shop", "Changed task export"),
    ]:
        run(*line.split())
        entries = news("command", "ada")
        assert all(part in one for part, one in zip(expected, entries, strict=True)), entries
    assert "pbkdf2" not in (log := run("audit", "--json")) and "md5$" not in log


def test_the_api_and_pages_record_their_changes(news):
    task, user = TaskFactory(name="export"), UserFactory(username="bob", role="responder")
    api, browser = Caller(user), signed_in(user)
    for path, body in [
        (f"tasks/{task.pk}/retire", ""),
        (f"tasks/{task.pk}/unretire", ""),
        ("services/retire", {"service": "shop"}),
        ("services/unretire", {"service": "shop"}),
        ("maintenance", {"service": "shop", "for": "1h"}),
        ("maintenance/end", {"service": "shop"}),
    ]:
        assert api.post(f"/api/v1/{path}", body).status_code < 300
        assert news("api", "bob")
    assert AuditEntry.objects.first().detail == f"token {api.token[:11]}…"
    for path in (f"/tasks/{task.pk}/retire/", f"/tasks/{task.pk}/unretire/"):
        browser.post(path)
        assert news("page", "bob")


def test_the_admin_records_passwords_tokens_and_two_factor_resets(admin_client, news):
    user, secret = UserFactory(username="bob"), new_secret()
    enable_totp(user, secret, TOTP(secret).at(NOON), NOON, TRUANT, None)
    act(admin_client, "/admin/auth/user/", "reset_totp", [user])
    assert news() == ["Changed user bob; two_factor: on → unset; recovery_codes: ••• → unset"]
    password = dict.fromkeys(["password1", "password2"], "open-sesame-42")
    admin_client.post(f"/admin/auth/user/{user.pk}/password/", password)
    assert news("admin", "admin") == ["Changed user bob; password: unset → •••"]
    submit(
        admin_client,
        f"/admin/auth/user/{user.pk}/change/",
        groups=Group.objects.get(name="admin").pk,
    )
    assert news("admin", "admin") == ["Changed user bob; roles: unset → admin"]
    issue_token(token := ApiToken(user=user), NOON, TRUANT)
    submit(admin_client, f"/admin/dashboard/apitoken/{token.pk}/change/", name="ci")
    act(admin_client, "/admin/dashboard/apitoken/", "revoke", [token])
    renamed, revoked = news("admin", "admin")
    assert renamed.endswith("name: unset → ci") and "revoked_at" in revoked


def test_a_sign_in_and_a_setting_record_what_they_change(news, settings):
    TeamFactory(name="payments", sso_groups={"viewers": ["pay"]})
    for groups, last in [(["pay"], "Added"), ([], "Deleted")]:
        for _ in range(2):
            admit(Identity("proxy", "bob", groups=groups), NOON)
        assert news("sign-in", "bob")[-1].startswith(f"{last} membership bob as viewer of payments")
    settings.PROMETHEUS_URL = "http://127.0.0.1:1/sesame"
    follow_setting(), follow_setting()
    assert news("setting", "") == ["Added connection default; name: default; url: •••"]


def test_entries_outlive_user_and_row_until_they_are_old(news, settings):
    browser = signed_in(UserFactory(username="bob", role="admin"))
    submit(browser, "/admin/catalog/override/add/", task="sync")
    User.objects.all().delete(), Override.objects.all().delete()
    assert "bob (admin)  Added override sync" in run("audit")
    for age, left in [(timedelta(days=729), 1), (timedelta(days=731), 0)]:
        AuditEntry.objects.update(at=timezone.now() - age)
        with hold("cleanup", 60) as lease:
            clean_up(lease, timezone.now())
        assert AuditEntry.objects.count() == left


def test_the_admin_searches_the_log_and_cannot_change_it(apply, admin_client):
    apply(EVERY_SECTION)

    def shown(url):
        return [
            entry.name for entry in admin_client.get(url, follow=True).context["cl"].result_list
        ]

    assert shown(f"{LOG}?q=ADA+pay-*") == ["payments"]
    assert shown(f"/admin/catalog/task/{Task.objects.get().pk}/history/") == ["export"]
    pk, before = AuditEntry.objects.first().pk, list(AuditEntry.objects.values())
    assert admin_client.get(f"{LOG}{pk}/change/").status_code == 200
    for path in ("add/", f"{pk}/change/", f"{pk}/delete/"):
        assert admin_client.post(LOG + path, {"post": "yes"}).status_code == 403
    admin_client.post(LOG, {"action": "delete_selected", "_selected_action": pk, "post": "yes"})
    assert list(AuditEntry.objects.values()) == before


def test_the_command_and_the_api_filter_alike(apply, admin_user):
    apply(EVERY_SECTION)
    secret = issue_token(ApiToken(user=admin_user, read_only=True), NOON, TRUANT)
    api = Client(headers={"Authorization": f"Bearer {secret}"})
    for name, value, count in [
        ("kind", "task", 1),
        ("team", "payments", 1),
        ("by", "ada", len(SECTIONS)),
        ("via", "api", 0),
        ("until", "2020-01-01T00:00:00Z", 0),
    ]:
        listed = json.loads(run("audit", "--json", f"--{name}", value))
        assert api.get("/api/v1/audit", {name: value}).json() == {"items": listed, "count": count}
    [entry] = json.loads(run("audit", "--json", "--search", "10m", "--since", "1h"))
    assert entry["changes"] == [
        {"field": "missed_after", "old": None, "new": "10m", "secret": False}
    ]


def test_a_teams_admin_reads_only_the_entries_of_the_team(apply):
    teams = '[[teams]]\nname = "ours"\nservices = ["a", "b"]\n'
    teams += '[[teams]]\nname = "theirs"\nservices = ["*"]\n'
    tasks = "".join(f'[[tasks]]\nservice = "{name}"\nname = "job-{name}"\n' for name in "abc")
    apply(f'{teams}{tasks}[[overrides]]\ntask = "*"')
    apply(teams.replace(', "b"', ""))
    ours = Team.objects.get(name="ours")
    lead = Caller(user := member_of(ours, "admin"))
    browser, hidden = signed_in(user), AuditEntry.objects.get(name="job-c")
    page = browser.get(LOG).text
    assert "job-a" in page and not re.search("job-b|job-c|theirs", page)
    assert browser.get(f"{LOG}{hidden.pk}/change/").status_code == 404
    history = browser.get(
        f"/admin/catalog/task/{Task.objects.get(name='job-a').pk}/history/", follow=True
    )
    assert history.context["cl"].result_count == 1
    assert {item["name"] for item in lead.get("/api/v1/audit").json()["items"]} == {"ours", "job-a"}
    for user in (member_of(ours, "responder"), UserFactory(role="responder")):
        assert Caller(user).get("/api/v1/audit").status_code == 403


def test_an_import_a_forgotten_lane_and_a_lifted_lock_are_recorded(admin_client, news):
    check = Check("job", 60, "up", timeout=3600, uuid=uuid4())
    import_checks(
        [check], "shop", NOON, Actor("ada", Via.IMPORT, "Healthchecks"), ping_key="k" * 22
    )
    key, task = news("import", "ada")
    assert key.startswith("Added report key kkkk… for shop") and "uuid: •••" in task
    Lane.objects.create(
        task=Task.objects.get(), kind="host", name="web-1", expected_since=1, last_run=1
    )
    run("lane", "forget", "job", "web-1", "--by", "ada")
    assert news("command", "ada") == ["Changed task job; forgotten_lanes: unset → host web-1"]
    lock = AccessAttempt.objects.create(username="bob", post_data="sesame", failures_since_start=9)
    admin_client.post(f"/admin/axes/accessattempt/{lock.pk}/delete/", {"post": "yes"})
    assert news("admin", "admin")[0].endswith("username: bob")


def test_the_upgrade_copies_the_admins_own_log(admin_user, news):
    window = MaintenanceWindow.objects.create(name="nightly")
    edit = [{"changed": {"fields": ["Time zone"]}}]
    LogEntry.objects.log_actions(admin_user.pk, [window], CHANGE, edit)
    import_module("truant.catalog.migrations.0010_admin_log").copy_entries(apps, None)
    LogEntry.objects.all().delete()
    assert news("admin", "admin") == ["Changed maintenance window nightly; time_zone: changed"]
    assert AuditEntry.objects.filter(kind=kind_of_row(window), row_id=window.pk).exists()


def test_the_logs_page_reads_only_its_newest_part_and_can_page_to_its_end(admin_client):
    AuditEntry.objects.bulk_create(
        AuditEntry(at=NOON, by="ada", via="api", action="add", kind="rule", name=n, changes=[])
        for n in range(350)
    )
    url = "/admin/catalog/auditentry/"
    with CaptureQueriesContext(connection) as queries:
        first = admin_client.get(url).text
    assert all("LIMIT" in one["sql"] for one in queries if "catalog_auditentry" in one["sql"])
    assert ("?p=2" in first, "?by=ada" in first, "201 results" in first) == (True, True, False)
    last = admin_client.get(url, {"p": 4, "by": "ada"})
    assert (len(last.context["cl"].result_list), "Older" in last.text) == (50, False)
