"""Tuning one task's thresholds from its page."""

import re

import pytest
from django.utils.html import strip_tags

from tests.dashboard.callers import signed_in
from tests.dashboard.views.scene import troubled
from tests.factories import TaskFactory, TeamFactory, member_of
from tests.support.admin import form_at, submit
from truant.catalog.models import Defaults, Override
from truant.catalog.policy import load_policy
from truant.judge.kinds import Kind


def page_of(task):
    return f"/tasks/{task.pk}/thresholds/"


@pytest.fixture
def task(db):
    Defaults.objects.create(thresholds={"overrun_after": 7200})
    Override.objects.create(task="sync:*", thresholds={"missed_after": 900}, cost_center="ops")
    return TaskFactory(name="sync:a", own_thresholds={"missed_after": 60, "failure_threshold": 2})


def test_each_value_is_shown_with_its_origin_and_what_it_would_inherit(admin, task):
    submit(admin, page_of(task), missed_after="20m", failure_threshold="4", stalled_after="1m")
    submit(admin, page_of(task), missed_after="", failure_threshold="")
    page = admin.get(page_of(task)).text
    shown = [" ".join(strip_tags(one).split()) for one in re.findall("Now (.*?)</p>", page, re.S)]
    assert shown[:5] == [
        "15m, from the override sync:*",
        "2h, from the defaults",
        "2, from its import, check-in or scheduler",
        "1m, set for this task. Inherit Stalled after",
        "3, built in",
    ]
    assert re.findall(r'placeholder="(\w+) \(inherited', page)[:4] == ["15m", "2h", "2", "off"]


def test_saving_sets_only_what_was_typed_and_clearing_it_leaves_nothing(admin, task):
    neighbour = TaskFactory(name="sync:a", service__environment="staging")
    submit(admin, page_of(task))
    assert Override.objects.count() == 1
    submit(admin, page_of(task), overrun_after="3h")
    Override.objects.filter(task="sync:*").update(thresholds={"missed_after": 30}, cost_center="it")
    own, other = (load_policy().for_task(one.key) for one in (task, neighbour))
    assert (own.thresholds.overrun_after, other.thresholds.overrun_after) == (10_800, 7200)
    assert (own.thresholds.missed_after, own.override.cost_center) == (30, "it")
    submit(admin, page_of(task), overrun_after="")
    assert Override.objects.get().task == "sync:*"


def test_an_override_from_a_file_says_so_and_keeps_its_other_settings(admin):
    task = TaskFactory()
    kept = {"severity": "info", "hosts": ["a"], "enabled": False, "inherits": False}
    scope = {"task": task.name, "service": task.service.name, "environment": "production"}
    Override.objects.create(**scope, **kept, config_file="ops.toml")
    assert "ops.toml" in admin.get(page_of(task)).text
    submit(admin, page_of(task), learn_ranges="false", runbook="https://wiki.example/a")
    changed = {"thresholds": {"learn_ranges": False}, "runbook": "https://wiki.example/a"}
    assert Override.objects.values(*kept, *changed).get() == kept | changed


@pytest.mark.parametrize(("typed", "clears"), [("90m", False), ("3h", True)])
def test_the_preview_names_the_issues_that_would_clear_and_saves_nothing(admin, typed, clears):
    issue = troubled("a", Kind.OVERRUNNING)
    answer = submit(admin, page_of(issue.task), overrun_after=typed, preview="")
    assert (f'href="{issue.get_absolute_url()}"' in answer.text) == clears
    assert [change.old for change in answer.context["changes"]] == ["1h"]
    assert not Override.objects.exists()


def test_a_bad_value_or_a_stale_form_is_refused(admin, task):
    opened = form_at(admin, page_of(task))
    refused = submit(admin, page_of(task), lost_after="soon")
    assert (refused.status_code, list(refused.context["form"].errors)) == (400, ["lost_after"])
    assert '<details id="more-thresholds" open>' in refused.text
    submit(admin, page_of(task), missed_after="20m")
    assert "from blank to “20m”" in admin.post(page_of(task), opened | {"window": "1h"}).text
    assert Override.objects.get(task="sync:a").thresholds == {"missed_after": 1200}


def test_a_teams_admin_writes_the_teams_override(db):
    team = TeamFactory(name="pay", services=["pay"])
    task, other = TaskFactory(service__name="pay"), TaskFactory(service__name="wiki")
    client = signed_in(member_of(team, "admin"))
    assert client.get(page_of(other)).status_code == 404
    assert submit(client, page_of(task), runbook="https://a.example/${SECRET}").status_code == 400
    assert submit(client, page_of(task), missed_after="20m").status_code == 302
    assert Override.objects.get().team == team
