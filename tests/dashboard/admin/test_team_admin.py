"""The admin, for the admin of one team. Everything that is not that team's bears MARK."""

import re
from datetime import timedelta
from uuid import uuid4

import pytest
from django.contrib import admin
from django.contrib.auth.models import Permission

from dashboard.server.deployment import private_hosts
from notifications.models import Channel, Delivery, DigestSettings, MaintenanceWindow, Rule
from notifications.operations import save_channels
from scanner.models import Connection
from tests.dashboard.callers import signed_in
from tests.dashboard.test_every_url import everything_stored, routes
from tests.factories import NOON, ServiceFactory, TaskFactory, TeamFactory, UserFactory, member_of
from tests.notifications.conftest import NOWHERE, channel, rule
from tests.support.admin import errors_of, form_at, submit
from truant.actors import TRUANT, Actor, Via
from truant.catalog.keys import create_key
from truant.catalog.models import Defaults, Override, ReportKey, Service, StatusLink, Task
from truant.catalog.status_links import issue_link
from truant.judge.kinds import Kind

pytestmark = pytest.mark.django_db
MARK = "classified"
CHANNELS = "/admin/notifications/channel/"
OPEN = {
    *("channel", "rule", "maintenancewindow", "digestsettings", "delivery"),
    *("override", "reportkey", "statuslink", "service", "task", "team", "issue", "historyentry"),
    "auditentry",
}
# It is only ever saved, never sent to.
PUBLIC = "https://93.184.216.34/"


@pytest.fixture
def own():
    return TeamFactory(name="payments", services=["shop", "pay-*"])


@pytest.fixture
def other():
    return TeamFactory(name=MARK, services=[MARK], admins=[UserFactory(username=MARK).username])


@pytest.fixture
def lead(own):
    return signed_in(member_of(own, "admin", UserFactory(username="lead")))


def furnish(world, team, name, service):
    """One row of each kind. Returns them."""
    admin.autodiscover()
    before = {model: set(model.objects.all()) for model in admin.site._registry}
    place = ServiceFactory(name=service, environment=name)
    task = TaskFactory(name=name, service=place, uuid=uuid4())
    rule(channel(name, team=team), name=name, team=team, service=service, task=f"{name}x")
    rule(channel(f"{name}-2", team=team), name=f"{name}-2", team=team).delete()
    Override.objects.create(task=f"{name}*", team=team, position=Override.objects.count())
    MaintenanceWindow.objects.create(name=name, task=name[:-1], end=NOON + timedelta(1), team=team)
    DigestSettings.objects.create(to=[f"{name}@example.com"], team=team)
    create_key(service, NOON, Actor(name, Via.COMMAND), team=team)
    issue_link(StatusLink(service=service, team=team), NOON, Actor(name, Via.COMMAND))
    channel(f"{name}-3", team=team)
    world.fail(task)
    return [row for model, old in before.items() for row in set(model.objects.all()) - old]


def paths_about(row):
    base = f"/admin/{row._meta.app_label}/{row._meta.model_name}/"
    for route in (route for route in routes() if route.startswith(base)):
        if (
            path := re.sub(r"\([^)]*\)|<[^>]*>", str(row.pk), route.replace("(top|up|down)", "top"))
        ) != route:
            yield path


@pytest.mark.end_to_end
def test_no_page_tells_of_others_and_their_rows_are_not_found(world, own, other, lead):
    foreign = furnish(world, other, MARK, MARK) + furnish(world, None, f"{MARK}-i", f"{MARK}-i")
    mine = furnish(world, own, "mine", "shop")
    mine = [row for row in mine if not isinstance(row, Delivery) or row.channel.team == own]
    foreign += [other, Connection.objects.create(name=MARK, url=NOWHERE)]
    assert {row._meta.model_name for row in [*mine, own]} == OPEN
    Override.objects.create(task=MARK[:-1].upper(), service=MARK[:-1], team=own)
    # Django's own permissions give a team's admin nothing more.
    own.memberships.get().user.user_permissions.set(
        Permission.objects.exclude(codename="change_issue")
    )
    before = everything_stored()
    for route in routes():
        words = route.split("/")
        if words[1] != "admin" or words[2] in ("login", "logout", "password_change"):
            continue
        answer = lead.get(re.sub(r"\([^)]*\)|<[^>]*>", "1", route), {"q": ""}, follow=True)
        assert MARK not in answer.text, route
        if len(words) > 4 and words[3] not in OPEN:
            assert answer.status_code in (403, 404), route
    for row in [*mine, own]:
        page = f"/admin/{row._meta.app_label}/{row._meta.model_name}/"
        assert lead.get(page).status_code == lead.get(f"{page}{row.pk}/change/").status_code == 200
        assert lead.get(page, {"q": MARK[:-1]}).context["cl"].full_result_count in (None, *range(4))
        assert lead.get(page, {"id__gt": 0}).status_code == 400
        assert all(MARK not in lead.get(path, follow=True).text for path in paths_about(row))
    for row in foreign:
        refusal = 404 if row._meta.model_name in OPEN else 403
        for path in paths_about(row):
            get, post = lead.get(path, follow=True), lead.post(path, {"post": "yes"}, follow=True)
            assert {get.status_code, post.status_code} <= {refusal, 405}, path
        for action in ("delete_selected", *(admin.site._registry[type(row)].actions or ())):
            name = getattr(action, "__name__", action)
            data = {"action": name, "_selected_action": row.pk, "post": "yes"}
            page = f"/admin/{row._meta.app_label}/{row._meta.model_name}/"
            assert MARK not in lead.post(page, data, follow=True).text
    preview = submit(lead, "/admin/catalog/override/add/", task="*", enabled="", _preview="1")
    assert ("would win 0 tasks" in preview.text, MARK in preview.text) == (True, False)
    assert everything_stored() == before
    index = lead.get("/admin/").context["app_list"]
    assert {one["model"]._meta.model_name for app in index for one in app["models"]} == OPEN


def test_rows_are_made_only_for_their_own_team_whatever_names_others_use(world, own, other, lead):
    furnish(world, other, "x", MARK), furnish(world, None, "x", "misc")
    forms = {
        "notifications/channel": {"name": "x", "kind": "email", "to": "a@example.com"},
        "notifications/rule": {"name": "x"},
        "notifications/maintenancewindow": {"name": "x", "end_0": "2130-01-01", "end_1": "00:00"},
        "notifications/digestsettings": {"to": "a@example.com"},
        "catalog/override": {"task": "x*"},
        "catalog/reportkey": {"service": "pay-new"},
        "catalog/statuslink": {"service": "pay-new"},
    }
    for page, typed in forms.items():
        url = f"/admin/{page}/add/"
        if page.endswith("rule"):
            for foreign in Channel.objects.filter(name="x").exclude(team=own):
                assert "channels" in errors_of(submit(lead, url, **typed, channels=foreign.pk))
            typed["channels"] = Channel.objects.get(team=own).pk
        for team in ("", other.pk):
            assert list(errors_of(submit(lead, url, **typed, team=team))) == ["team"], page
        submit(lead, url, **typed)
        assert page.endswith(("key", "link")) or "already" in str(
            errors_of(submit(lead, url, **typed))
        ).replace("Another", "already")
    for model in (Channel, Rule, MaintenanceWindow, DigestSettings, Override, ReportKey):
        assert model.objects.filter(team=own).count() == 1, model
    for url, name in [
        ("/admin/catalog/reportkey/add/", "service"),
        ("/admin/catalog/service/add/", "name"),
    ]:
        errors = [errors_of(submit(lead, url, **{name: one})) for one in (MARK, "misc", "unheard")]
        assert errors[0] == errors[1] == errors[2] != {}
    submit(lead, "/admin/catalog/service/add/", name="pay-new")
    assert Service.objects.get(name="pay-new").team == own
    log = lead.get("/admin/catalog/auditentry/").text
    assert ("Digest of payments" in log, MARK in log) == (True, False)


def test_only_the_members_of_the_team_can_be_changed(own, other, lead):
    own.sso_groups = {"viewers": ["staff"]}
    own.save()
    typed = {
        "services": "*",
        "name": "x",
        "sso_admins": "all",
        "position": "-1",
        "viewers": "clasified",
    }
    submit(lead, url := f"/admin/catalog/team/{own.pk}/change/", **typed)
    own.refresh_from_db()
    assert (own.name, own.services, own.position) == ("payments", ["shop", "pay-*"], 1)
    assert (own.sso_groups, own.viewers) == ({"viewers": ["staff"]}, ["clasified"])
    assert MARK not in lead.get(url).text
    assert lead.get(f"/admin/catalog/team/{own.pk}/delete/").status_code == 403


def test_moving_an_override_leaves_every_other_teams_in_place(own, other, lead):
    teams = [own, other, None, own]
    rows = [
        Override.objects.create(task=f"{n}*", team=t, position=n) for n, t in enumerate(teams, 1)
    ]
    lead.post(f"/admin/catalog/override/{rows[3].pk}/move/top/")
    assert [row.task for row in Override.objects.all()] == ["4*", "2*", "3*", "1*"]


@pytest.mark.parametrize(
    ("kind", "url", "error"),
    [
        ("webhook", "http://127.1:1/", "private network"),
        ("alertmanager", "http://[::1]:1/", "private network"),
        ("apprise", "json://localhost:1/", "private network"),
        ("apprise", "ntfy://10.0.0.1/topic", "private network"),
        ("apprise", "mailto://example.com?smtp=10.0.0.1&from=a@example.com", "private network"),
        ("apprise", "rsyslog://127.0.0.1", "private network"),
        ("apprise", "discord://1234567890/abcdefghijk?TEMPLATE=/none", "option template"),
        ("apprise", "fcm://project/device?keyfile=/none", "option keyfile"),
        ("apprise", "mailto://example.com?pgppub=/none", "option pgppub"),
        ("apprise", "cups://printer", "Only an admin of the instance"),
        ("apprise", "xmpp://me:pw@example.com", "Only an admin of the instance"),
        ("webhook", PUBLIC + "${SECRET_KEY}", "variables"),
        ("apprise", "tgram://123456789:abcdefg_hijklmnop/12345", ""),
        ("apprise", "pagerduty://1234@5678", ""),
        ("webhook", PUBLIC, ""),
    ],
)
def test_a_url_gains_no_reach(lead, kind, url, error):
    answer = submit(lead, f"{CHANNELS}add/", name="chat", kind=kind, url=url)
    if error:
        assert error in errors_of(answer)["url"][0]
    else:
        assert Channel.objects.get().is_restricted


def test_the_instances_address_is_trusted_and_its_secrets_follow_no_new_one(
    own, lead, admin_client, settings
):
    secrets = {"url": NOWHERE + MARK, "secret": MARK, "headers": {"X-Key": MARK}}
    url = f"{CHANNELS}{channel(team=own, **secrets).pk}/change/"
    assert MARK not in lead.get(url).text
    submit(lead, url, name="renamed")
    assert Channel.objects.get(name="renamed", is_restricted=False, **secrets)
    assert list(errors_of(submit(lead, url, url=PUBLIC))) == ["secret", "headers"]
    assert list(errors_of(submit(lead, url, headers="Host: other"))) == ["url", "secret"]
    assert list(errors_of(submit(lead, url, kind="alertmanager"))) == ["url", "headers"]
    submit(lead, url, url=PUBLIC, secret="ours", **{"headers-clear": "on"})
    submit(admin_client, url, name="renamed again")
    assert Channel.objects.get(is_restricted=True, url=PUBLIC, secret="ours", headers={})
    settings.ALLOWED_PRIVATE_HOSTS = private_hosts("127.0.0.1")
    submit(lead, url, url=NOWHERE, secret="ours")
    assert Channel.objects.get(is_restricted=True, url=NOWHERE)
    submit(admin_client, url, url=NOWHERE)
    assert not Channel.objects.get().is_restricted


def test_a_task_takes_no_private_url_and_no_uuid_of_another_teams(own, other, lead):
    theirs = TaskFactory(service=ServiceFactory(name=MARK), uuid=uuid4(), retired_at=NOON)
    url = f"/admin/catalog/task/{TaskFactory(completion_url=NOWHERE + '{run_id}').pk}/change/"
    assert submit(lead, url, schedule="0 2 * * *").status_code == 302
    assert "private network" in submit(lead, url, completion_url="http://10.0.0.1/{run_id}").text
    answer = submit(lead, url, uuid=theirs.uuid)
    assert (list(errors_of(answer)), MARK in answer.text) == (["uuid"], False)
    assert "service" in errors_of(
        submit(lead, "/admin/catalog/task/add/", name="x", service=theirs.service_id)
    )
    submit(lead, url, completion_url=PUBLIC + "{run_id}")
    assert Task.objects.get(schedule="0 2 * * *").is_restricted


def test_a_channel_given_to_a_team_shows_none_of_what_it_heard_before(world, own, other, lead):
    ops = channel()
    world.fail(TaskFactory(name=MARK, service=ServiceFactory(name=MARK)))
    Delivery.objects.create(
        channel=ops, title=MARK, message={}, created_at=NOON, queued_at=NOON, next_attempt_at=NOON
    )
    ops.team = own
    save_channels([ops], NOON, TRUANT)
    assert lead.get("/admin/notifications/delivery/").context["cl"].result_count == 0


def test_no_warning_or_preview_gives_away_another_teams_problem(world, own, other, lead):
    world.fail(ServiceFactory(name=MARK), kind=Kind.SCHEDULER_STOPPED)
    # Until it is judged again, the issue looks as if any override would clear it.
    Defaults.objects.create(thresholds={"scheduler_stopped_after": 86_400})
    preview = submit(lead, "/admin/catalog/override/add/", task="*", _preview="1").text
    assert ("would clear 0 open issues" in preview, MARK in preview) == (True, False)
    submit(lead, f"{CHANNELS}add/", name="pager", kind="apprise", url="pagerduty://1234@5678")
    assert "already open" not in lead.get(CHANNELS).text
    world.fail(TaskFactory())
    assert "already open" in lead.get(CHANNELS).text


def test_an_instance_with_no_team_has_no_field_for_one(admin_client):
    for page in ("notifications/channel", "notifications/rule", "catalog/override"):
        assert "team" not in form_at(admin_client, f"/admin/{page}/add/")


def test_a_tasks_page_links_only_to_an_override_that_the_admin_may_open(lead, own):
    task = TaskFactory(service=ServiceFactory(name="shop", team=own))
    for team, is_linked in ((None, False), (own, True)):
        Override.objects.all().delete()
        override = Override.objects.create(task="*", team=team)
        url = f"/admin/catalog/override/{override.pk}/change/"
        page = lead.get(f"/admin/catalog/task/{task.pk}/change/").text
        assert "wins this task" in page
        assert (url in page) == (lead.get(url).status_code == 200) == is_linked
