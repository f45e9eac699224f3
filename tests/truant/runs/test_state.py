"""The task list, the run pages, the API and the command agree on whether a run is lost."""

import json
from io import StringIO

import pytest
import time_machine
from django.core.management import call_command

from tests.dashboard.callers import Caller, signed_in, user_in
from tests.support.timeline import Timeline, at
from truant.judge.thresholds import Thresholds
from truant.judge.times import DAY
from truant.runs.models import Attempt

NOW = at("03-10 12:00")
LIMIT = Thresholds().overrun_after + Thresholds().lost_after


@pytest.mark.parametrize(
    ("age", "columns", "state"),
    [
        (LIMIT, {}, "running"),
        (LIMIT + 1, {}, "lost"),
        (3 * DAY, {"renewed_at": NOW - 60}, "running"),
        (3 * DAY, {"renewed_at": NOW - LIMIT - 1}, "lost"),
        (60, {"abandoned": True}, "lost"),
        (3 * DAY, {"abandoned": True, "succeeded_at": NOW - 60}, "succeeded"),
    ],
)
@time_machine.travel(NOW, tick=False)
def test_every_reader_gives_a_run_the_same_state(db, age, columns, state):
    Timeline().send("started", NOW - age)
    Attempt.objects.update(**columns)
    attempt, user, printed = Attempt.objects.get(), user_in("viewer"), StringIO()
    browser = signed_in(user)
    call_command("runs", "--json", "--state", state, stdout=printed)
    shown = {
        "task list": browser.get("/tasks/").context["rows"][0][-1][0].state,
        "run list": browser.get(f"/runs/?outcome={state}").context["runs"][0].state,
        "run page": browser.get(f"/runs/{attempt.pk}/").context["run"].state,
        "api": Caller(user).get(f"/api/v1/runs?state={state}").json()["items"][0]["state"],
        "command": json.loads(printed.getvalue())[0]["state"],
    }
    assert shown == dict.fromkeys(shown, state)
