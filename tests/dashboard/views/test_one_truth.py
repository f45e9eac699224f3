"""Every page that shows a task or its issue says the same of it, in the right tense."""

import re
from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone
from django.utils.html import strip_tags

from issues import ledger
from issues.events import Triage
from issues.models import Action, Issue
from notifications.causes.cause import Cause
from tests.dashboard.callers import Caller, user_in
from tests.dashboard.views.scene import scan_finished
from tests.dashboard.views.test_status import link_to
from tests.support.timeline import Timeline, at
from truant.catalog.models import Task
from truant.judge.evidence import Phrases
from truant.judge.times import as_datetime
from truant.runs.models import Attempt


class Pages(Timeline):
    """A timeline whose pages can be read at a chosen moment."""

    def __init__(self, client, clock):
        super().__init__()
        self.client, self._clock = client, clock

    def look_at(self, when, scan=True):
        self._clock.move_to(as_datetime(at(when)), tick=False)
        if scan:
            self.scan(when)
            scan_finished(took=0)

    def text(self, path):
        return " ".join(strip_tags(self.client.get(path).text).split())

    def of_task(self):
        return [self.text("/tasks/"), self.text(f"/tasks/{self.task().pk}/")]

    def assert_summary(self, kind, words):
        issue = Issue.objects.get(kind=kind)
        paths = ("/?status=all", issue.get_absolute_url(), f"/tasks/{issue.task_id}/", "/digest/")
        assert [path for path in paths if words not in self.text(path)] == []
        assert self.api.get(f"/api/v1/issues/{issue.pk}").json()["summary"] == words


@pytest.fixture
def p(time_machine, sign_in):
    time_machine.move_to(as_datetime(at("00:00")), tick=False)
    pages = Pages(sign_in("admin"), time_machine)
    pages.api = Caller(user_in("viewer"))
    return pages


def test_a_miss_counts_up_stops_while_unseen_and_ends_with_the_run(p):
    p.declare("0 * * * *")
    p.run("01:00")
    p.look_at("01:30")
    assert all("in 30 minutes" in page for page in p.of_task())
    p.look_at("02:02")
    assert all("Due now" in page for page in p.of_task())

    p.look_at("02:30")
    p.assert_summary(
        "missed", "Due 30 minutes ago and has not run; last started 1 hour 30 minutes ago"
    )
    for page in p.of_task():
        assert "Overdue due 30 minutes ago" in page
    assert "production Missed" in p.text("/tasks/")

    p.look_at("02:50", scan=False)
    was = "Was overdue by 30 minutes; had not started for 1 hour 30 minutes"
    p.assert_summary("missed", f"{was}. That was 20 minutes ago, when Truant could last see it")

    p.run("02:52")
    assert not any("Overdue" in page for page in p.of_task())
    for when in ("02:58", "03:04"):
        p.look_at(when)
        p.assert_summary(
            "missed", "Was overdue by 52 minutes; had not started for 1 hour 52 minutes"
        )
    page = p.text(Issue.objects.get().get_absolute_url())
    assert "Last start then1 Mar 01:00:00" in page and "Last success" not in page
    assert all("ended 12 minutes ago" in p.text(path) for path in ("/?status=all", "/digest/"))


def test_a_problem_that_no_source_can_judge_stops_counting_until_one_can(p):
    p.declare("0 * * * *")
    p.look_at("01:10")
    p.look_at("02:10")
    Task.objects.update(timezone="Mars/Base")
    p.look_at("02:20")
    p.look_at("05:20")
    was = "Was overdue by 1 hour 20 minutes; had never started"
    p.assert_summary("missed", f"{was}. That was 3 hours ago, when Truant could last see it")
    Task.objects.update(timezone="UTC")
    p.look_at("05:21")
    p.assert_summary("missed", "Due 4 hours ago and has not run; never started")


def test_no_page_calls_overdue_what_an_outage_excuses(p):
    p.declare(every=3600)
    p.run("00:10")
    p.down("01:05", "01:15")
    p.look_at("01:30")
    for page in p.of_task():
        assert "in 40 minutes" in page and "Overdue" not in page


def test_a_first_run_shows_everywhere_before_it_is_judged(p):
    p.look_at("00:30")
    p.run("00:29:58")
    link = link_to("shop")
    status = " ".join(strip_tags(Client().get(link).text).split())
    for page in (*p.of_task(), status):
        assert "Just reported" in page and re.search(r"[12] seconds? ago", page)
        assert not re.search(r"Not run yet(?! \d)|watches no task", page)
    assert (
        p.api.get(f"/api/v1/tasks/{p.task().pk}").json()["last_success"] == "2027-03-01T00:29:59Z"
    )
    Task.objects.update(created_at=as_datetime(at("00:29")))
    drawn = p.client.get(f"/tasks/{p.task().pk}/").context
    [(left, width)] = re.findall(r'<rect [^>]*x="(.*?)%"[^>]*width="(.*?)%"', drawn["shapes"])
    assert (drawn["period"], float(left) + float(width)) == ("1h", pytest.approx(100))


def test_the_chart_marks_the_run_that_broke_an_assertion_and_its_id_is_a_link(p):
    p.override(expect=["rows > 5"])
    p.run("00:10", metrics={"rows": 9})
    p.run("00:20", metrics={"rows": 0}, run_id="bad")
    p.look_at("00:30")
    charts = p.client.get(f"/tasks/{p.task().pk}/").context["charts"]
    assert {chart.title: chart.broken for chart in charts} == {"rows": 1, "Duration": 0}
    assert "breaks rows &gt; 5" in charts[0].shapes
    page = p.client.get(Issue.objects.get().get_absolute_url()).text
    link = f'href="/runs/{Attempt.objects.get(run_id="bad").pk}/">bad</a>'
    assert page.count(link) == 2 and "<dd>bad</dd>" not in page


def test_history_says_until_when_it_was_snoozed(p):
    p.run("00:10", "failed")
    p.look_at("00:30")
    issue, until = Issue.objects.get(), timezone.now() + timedelta(hours=4)
    ledger.triage({issue.pk: 1}, Triage(Action.SNOOZED, "ada", until=until), timezone.now())
    ledger.triage({issue.pk: 1}, Triage(Action.REOPENED, "ada"), timezone.now())
    assert "Snoozed until 1 Mar 04:30:00" in p.text(issue.get_absolute_url())


@pytest.mark.parametrize(
    ("seconds", "limit", "words"),
    [
        (7500, 3600, "2 hours"),
        (7500, 7200, "2 hours 5 minutes"),
        (3600.2, 3600, "just over 1 hour"),
        (130, 150, "2 minutes 10 seconds"),
        (0.25, 1, "0.25 seconds"),
    ],
)
def test_a_figure_never_reads_the_same_as_the_limit_that_it_passed(seconds, limit, words):
    assert Phrases(0).beside(seconds, limit) == words != Phrases(0).span(limit)


def test_a_usual_duration_is_not_said_twice():
    assert Cause(seconds=0.2, usual_seconds=0.4).duration == "under a second, as usual"
