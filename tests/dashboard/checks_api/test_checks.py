"""What Healthchecks' management API does to tasks, and how far a key reaches."""

import io
import json

import pytest
from django.core.management import call_command
from django.test import Client
from django.utils import timezone

from issues.models import HistoryEntry, Issue
from notifications.models import Channel, Rule
from notifications.routing.coverage import service_coverage
from notifications.routing.policy import RoutingPolicy
from tests.dashboard.callers import Caller, user_in
from tests.factories import ServiceFactory, TaskFactory
from tests.support.timeline import Timeline, at
from truant.accounts.access import EVERYTHING
from truant.actors import TRUANT
from truant.catalog.audit.entries import AuditEntry
from truant.catalog.keys import create_key, issue_key, revoke_keys
from truant.catalog.models import ReportKey, Task, Team
from truant.catalog.tags import TagChange
from truant.judge.times import as_datetime
from truant.runs.models import Summary
from truant.runs.protocols import ping_targets
from truant.runs.protocols.ping_filters import PingFilter
from truant.runs.queries import pings


class Api:
    def __init__(self, access="manage", service="shop", team=None):
        row = ReportKey(service=service, access=access, team=team)
        self.key = issue_key(row, timezone.now(), TRUANT)

    def send(self, method, path, body=None, status=200):
        text = "" if body is None else json.dumps(body)
        headers = {"X-Api-Key": self.key}
        answer = Client().generic(method, f"/api/v3/{path}", text, headers=headers)
        assert answer.status_code == status, answer.text
        return answer.json()

    def create(self, **body):
        return self.send("POST", "checks/", body, 201)["uuid"]

    def update(self, uuid, **body):
        return self.send("POST", f"checks/{uuid}", body)

    def get(self, uuid, part=""):
        return self.send("GET", f"checks/{uuid}{part}")

    def checks(self):
        return self.send("GET", "checks/")["checks"]


@pytest.fixture
def clock(time_machine):
    return lambda when: time_machine.move_to(as_datetime(at(when)), tick=False)


@pytest.fixture
def api(db, clock):
    clock("00:00")
    return Api()


def channel(name, **columns):
    return Channel.objects.create(name=name, kind="email", to=["ops@example.com"], **columns)


AWKWARD = [
    {"name": "twin", "slug": "twin"},
    {"name": " padded\t"},
    {"name": ""},
    {"tags": f" b a  b {'x' * 101} " + " ".join(f"t{n}" for n in range(60))},
    {"desc": "one\r\ntwo\n" + "x" * 3000},
    {"schedule": " 0  3 * * MON", "tz": "Europe/Kiev"},
    {"schedule": "Mon 12:00 Europe/Riga", "tz": "UTC"},
    {"success_kw": " a, b ", "filter_http_body": True},
    {"failure_kw": "only for email", "filter_body": True, "filter_default_fail": True},
]


def test_what_is_written_reads_back_exactly(api):
    api.create(name="twin", slug="twin")
    for body in AWKWARD:
        changed = api.create()
        api.update(changed, **body)
        for uuid in (api.create(**body), changed):
            api.update(uuid, grace=90)
            assert body.items() <= api.get(uuid).items()
            recorded = AuditEntry.objects.count()
            api.update(uuid, **body)
            assert AuditEntry.objects.count() == recorded


def test_an_edit_made_in_truant_shows_as_a_change(api):
    uuid = api.create(tags="b  a", desc="text\n")
    Task.objects.update(tags=["c"])
    assert (api.get(uuid)["tags"], api.get(uuid)["desc"]) == ("c", "text\n")


@pytest.mark.parametrize(
    "body",
    [
        *({"name": value} for value in (None, 1, "x" * 101, "a\0", "\ud800")),
        *({"timeout": value} for value in ("60", True, 59, 10**30)),
        *({"schedule": value} for value in ("", "61 * * * *", "2001-01-01")),
        *({"channels": value} for value in ("nobody", ",", ["a"])),
        *({"unique": value} for value in ("name", ["desc"], ["\ud800"])),
        {"slug": "Caps"},
        {"tz": "Mars/Base"},
        {"methods": "GET"},
        [],
    ],
    ids=ascii,
)
def test_a_mistake_is_refused_and_leaves_nothing(api, body):
    assert api.send("POST", "checks/", body, 400)["error"]
    assert not Task.objects.exists()


def test_a_check_is_judged_and_its_status_and_flips_follow(api, clock):
    t, uuid = Timeline(), api.create(name="job", timeout=3600, grace=600)

    def status(when):
        clock(when)
        t.scan(when)
        return api.get(uuid)["status"]

    t.run("00:10", took=5)
    assert [status(when) for when in ("00:11", "01:11", "01:21")] == ["up", "grace", "down"]
    t.run("02:00")
    assert (status("02:01"), api.get(uuid)["next_ping"]) == ("up", "2027-03-01T03:00:00+00:00")
    flips = [(one["timestamp"][11:19], one["up"]) for one in api.get(uuid, "/flips/")["flips"]]
    assert flips == [("02:01:00", 1), ("01:21:00", 0), ("00:10:05", 1)]


def test_a_period_that_its_scheduler_put_off_is_not_down(api, clock):
    t, uuid = Timeline(), api.create(name="job", timeout=3600, grace=600)
    t.run("00:10")
    Summary.objects.update(postponed_to=at("01:40"))
    clock("01:30")
    t.scan("01:30")
    check = api.get(uuid)
    assert (check["status"], check["next_ping"]) == ("up", "2027-03-01T01:40:00+00:00")


def test_a_run_whose_report_an_outage_may_have_lost_is_not_down(api, clock):
    t, uuid = Timeline(), api.create(name="job", timeout=3600, grace=600)
    t.run("00:10")
    t.down("01:05", "01:15")
    clock("01:30")
    assert t.scan("01:30") == []
    check = api.get(uuid)
    assert (check["status"], check["next_ping"]) == ("grace", "2027-03-01T02:10:00+00:00")


def test_a_flip_never_predates_its_failure(api):
    t, uuid = Timeline(), api.create(name="job")
    t.run("00:10")
    t.run("00:11", "failed")
    t.scan("00:12")
    HistoryEntry.objects.update(at=as_datetime(at("00:09")))
    assert [one["up"] for one in api.get(uuid, "/flips/")["flips"]] == [0, 1]


def test_a_deleted_check_is_retired_and_its_name_can_be_used_again(api, clock):
    t, old = Timeline(), api.create(name="job", slug="job", tags="old", methods="POST")
    t.run("01:00", "failed")
    assert t.scan("01:01") == ["failing"]
    clock("02:00")
    api.send("DELETE", f"checks/{old}")
    assert (t.scan("03-09 00:00"), t.task().health, api.checks()) == ([], "retired", [])
    clock("03-10 00:00")
    new = api.get(api.create(name="job", slug="job", unique=["name"]))
    assert [new[one] for one in ("status", "n_pings", "tags", "methods")] == ["new", 0, "", ""]
    assert (new["uuid"] != old, Task.objects.count(), t.scan("03-10 00:01")) == (True, 1, [])


def test_a_slug_goes_to_the_check_that_replaces_its_holder(api):
    old, new = api.create(name="job", slug="job"), api.create(name="job", slug="job")
    api.send("POST", f"checks/{old}/pause")
    api.update(new, slug="job")
    assert str(Task.objects.get(slug="job").uuid) == old
    api.send("DELETE", f"checks/{old}")
    assert str(Task.objects.get(slug="job").uuid) == new


def test_a_shared_slug_leads_to_more_than_one_check_until_one_is_left(api):
    def reached():
        """A ping is refused unless this is one task."""
        return len(ping_targets._by_slug("shop", ["job"]).get("job", ()))

    first, second, third = (api.create(name=name, slug="job") for name in ("job", "b", "c"))
    assert (reached(), {one["slug"] for one in api.checks()}) == (2, {"job"})
    api.update(second, slug="other")
    assert reached() == 2
    api.send("DELETE", f"checks/{first}")
    assert (reached(), str(Task.objects.get(slug="job").uuid)) == (1, third)


def test_a_task_whose_uuid_was_moved_to_another_gets_a_new_one(api):
    Timeline().run("00:00")
    [old] = api.checks()
    Task.objects.update(uuid=None)
    TaskFactory(name="renamed", service=Task.objects.get().service, uuid=old["uuid"])
    assert [one["uuid"] == old["uuid"] for one in api.checks()] == [False, True]


def test_a_task_is_renamed_only_until_it_has_a_past(api):
    t, uuid = Timeline(), api.create(name="draft")
    api.update(uuid, name="job")
    t.run("01:00")
    assert (api.update(uuid, name="later")["name"], Task.objects.get().name) == ("later", "job")
    assert api.send("POST", "checks/", {"name": "later", "unique": ["name"]})["uuid"] == uuid


def test_a_task_that_reports_made_is_a_check_too(api):
    Timeline().run("00:00")
    [public] = Api("read").checks()
    assert (public["status"], Task.objects.get().uuid) == ("up", None)
    [check] = api.checks()
    assert check["uuid"] == str(Task.objects.get().uuid) == api.get(public["unique_key"])["uuid"]


def test_pings_keep_their_numbers_once_there_are_too_many_to_list(api, monkeypatch):
    monkeypatch.setattr(pings, "ATTEMPTS_SHOWN", 2)
    t, uuid, seen = Timeline(), api.create(name="job"), []
    for hour in range(1, 5):
        t.send("succeeded", f"0{hour}:00", f"run-{hour}")
        seen.append([one["n"] for one in api.get(uuid, "/pings/")["pings"]])
    assert seen[:2] == [[1], [2, 1]]
    assert seen[3][0] > seen[3][1] == seen[2][0] > 2


def test_a_list_takes_the_same_few_statements_for_any_length(api, django_assert_max_num_queries):
    channel("ops")
    for number in range(15):
        api.create(name=f"job-{number}", channels="*")
    with django_assert_max_num_queries(19):
        assert len(api.checks()) == 15


def test_every_change_is_audited_under_the_key(api):
    channel("ops")
    uuid = api.create(name="job")
    api.update(uuid, grace=90, channels="ops")
    api.send("POST", f"checks/{uuid}/pause")
    entries = AuditEntry.objects.filter(kind="task").order_by("id")
    assert {(one.by, one.via) for one in entries} == {(f"key {api.key[:4]}…", "api")}
    fields = {change["field"] for one in entries[1:] for change in one.changes}
    assert fields == {"missed_after", "overrun_after", "channels", "retired_at"}


def test_a_key_that_only_reports_reads_nothing(api):
    api.key = create_key("shop", timezone.now(), TRUANT)
    assert "--access manage" in api.send("GET", "checks/", status=401)["error"]
    call_command("key", "create", "shop", "--access", "manage", stdout=(printed := io.StringIO()))
    api.key = printed.getvalue().strip()
    assert api.checks() == []
    revoke_keys(ReportKey.objects.all(), timezone.now(), TRUANT)
    api.send("GET", "checks/", status=401)


def test_truants_own_api_issues_a_key_whose_access_never_changes(api):
    admin, kind = Caller(user_in("admin")), "application/json"
    body = json.dumps({"service": "shop", "access": "read"})
    issued = admin.generic("POST", "/api/v1/keys", body, kind).json()
    raised = admin.generic("PATCH", f"/api/v1/keys/{issued['id']}", '{"access": "manage"}', kind)
    assert (issued["access"], raised.status_code) == ("read", 422)
    api.key = issued["key"]
    assert api.checks() == []
    api.send("POST", "checks/", status=401)


def test_a_teams_key_reaches_only_its_team(api):
    own, other = (Team.objects.create(name=name, services=[name]) for name in ("pay", "shop"))
    for name, team in [("ours", own), ("theirs", other), ("everyone's", None)]:
        channel(name, team=team)
    theirs, team = api.create(name="secret"), Api(service="pay", team=own)
    assert team.checks() == []
    assert [one["name"] for one in team.send("GET", "channels/")["channels"]] == ["ours"]
    for method, part in [("GET", ""), ("POST", ""), ("DELETE", ""), ("GET", "/flips/")]:
        team.send(method, f"checks/{theirs}{part}", status=404)
    for name in ("theirs", "everyone's"):
        team.send("POST", "checks/", {"channels": name}, 400)
    uuid = Api(service="pay").create(channels="everyone's")
    assert team.update(uuid, channels="")["channels"] == ""
    assert Task.objects.get(uuid=uuid).channel_ids
    ReportKey.objects.filter(team=own).update(is_suspended=True)
    team.send("GET", "checks/", status=401)


@pytest.mark.parametrize(
    ("assigned", "told"),
    [
        ("", {"all", "also all", "by rule"}),
        ("all", {"all", "by rule"}),
        ("narrow", {"narrow", "by rule"}),
        ("team's", {"all", "also all", "by rule", "team's"}),
    ],
)
def test_assigned_channels_add_to_rules_and_replace_the_default(api, assigned, told):
    team = Team.objects.create(name="shop", services=["shop"])
    channel("all"), channel("also all"), channel("team's", team=team, has_had_rule=True)
    for name, service in [("narrow", "elsewhere"), ("by rule", "shop")]:
        rule = Rule.objects.create(name=name, service=service)
        rule.channels.add(channel(name, has_had_rule=True))
    api.update(api.create(name="job"), channels=assigned)
    assert TagChange.objects.exists() == bool(assigned)
    policy, task = RoutingPolicy(timezone.now()), Task.objects.get()
    issue = Issue(task=task, service=task.service, kind="failing")
    assert {one.name for one in policy.channels if policy.rules(one, issue)} == told
    other = Issue(task=TaskFactory(name="other", service=task.service), service=task.service)
    assert policy.rules(Channel.objects.get(name="also all"), other)


def test_a_service_with_an_assigned_channel_is_not_called_unreached(api):
    channel("ops", has_had_rule=True)
    ServiceFactory(name="other")
    api.create(channels="ops")
    assert [one.name for one in service_coverage(EVERYTHING).unreached] == ["other"]


@pytest.mark.parametrize(
    ("suffix", "body", "means"),
    [(None, b"ERROR", "fail"), ("3", b"ERROR", "3"), ("start", b"", "start")],
)
def test_with_only_keywords_set_the_url_decides_the_other_pings(suffix, body, means):
    assert PingFilter(failure_keywords="ERROR").meaning(suffix, body).suffix == means
