import gzip

import pytest
import time_machine
from django.core.exceptions import ValidationError
from prometheus_client import CollectorRegistry, Gauge, generate_latest

from scanner.check import check_connection
from scanner.clients.metrics_page import MOST_BYTES
from scanner.models import Connection, ScrapeHistory
from scanner.sources.gauges.past_runs import read_past_runs
from tests.scanner.sources.gauges.stories import ORIGIN, Watcher, moment
from tests.support.scheduler import DAY, HOUR, MINUTE, TICK, Scheduler, gauge
from truant.catalog.models import Override, Task
from truant.judge.past_runs import PastRun

M = MINUTE


class Site(Watcher):
    """An application that serves its gauges as of each pass, unless given another `answer`."""

    def __init__(self, listen):
        self.app, self.at, self.answer = Scheduler(ORIGIN), 0, None
        url = listen(lambda request: self.answer or (200, {}, self.page())).url
        super().__init__(f"{url}/metrics", "shop", kind="scrape", selector="")

    def page(self):
        return self.app.exposition({"host_name": "a"}, self.at)

    def scan(self, *moments):
        for self.at in moments:
            super().scan(self.at)
        return self.open()


@pytest.fixture
def site(db, listen):
    return Site(listen)


def test_a_run_that_failed_before_the_first_scrape_is_found(site):
    site.app.tick(0, 20 * M, report=DAY, mended=DAY)
    for at, outcome in [(2, "failed"), (M, "succeeded"), (2 * M, "failed")]:
        site.app.run("report", at, outcome=outcome)
    site.app.run("mended", 2, outcome="failed")
    site.app.run("mended", M)
    assert site.scan(15 * M, 16 * M) == {"failing report"}
    assert site.issue("failing").details["failures_in_a_row"] == 1
    assert site.issue("failing").service.name == "shop"


def test_passes_far_apart_are_not_taken_for_a_scheduler_that_keeps_stopping(site):
    site.app.tick(0, 80 * M, report=HOUR)
    site.app.run("report", 2)
    assert site.scan(50 * M, 60 * M, 70 * M) == {"missed report"}


def test_history_stays_small_and_a_miss_still_dates_from_its_first_due_time(site):
    Override.objects.create(task="report", thresholds={"missed_after": 60 * M})
    site.app.tick(0, 100 * M, report=M, failing=M)
    site.app.run("report", 2)
    for at in range(0, 100 * M, M):
        site.app.run("failing", at + 20, outcome="failed")
    site.scan(*range(10, 45 * M, M))
    size = len(ScrapeHistory.objects.get().samples)
    site.scan(*range(45 * M + 10, 91 * M, M))
    assert len(ScrapeHistory.objects.get().samples) < 1.2 * size
    assert site.issue("missed").since == moment(M)
    assert site.issue("failing", "failing").details["failures_in_a_row"] == 90


def test_the_timeline_shows_the_runs_that_are_kept_and_asks_nobody(site):
    site.app.tick(0, 50 * M, report=10 * M)
    site.app.run("report", 2, took=100)
    site.app.run("report", 10 * M + 2, outcome="failed")
    site.app.skip("report", 20 * M + 2)
    site.app.run("report", 30 * M + 2, outcome=None)
    site.scan(*range(M, 35 * M, 5 * M))
    site.answer = (500, {}, b"")
    timeline = read_past_runs(Task.objects.get(), ORIGIN - HOUR, ORIGIN + 35 * M)
    assert timeline.due_times == [ORIGIN + at for at in range(0, 40 * M, 10 * M)]
    assert timeline.runs == [
        PastRun(ORIGIN + 2, "succeeded", 100),
        PastRun(ORIGIN + 10 * M + 2, "failed"),
        PastRun(ORIGIN + 20 * M + 2, "skipped"),
        PastRun(ORIGIN + 30 * M + 2, "running"),
    ]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda: (500, {}, b""), "answered HTTP 500"),
        (lambda: (403, {}, b""), "refused the credentials"),
        (lambda: (404, {}, b""), "give the whole URL"),
        (lambda: (302, {"Location": "/login"}, b""), "redirects to /login"),
        (lambda: (200, {}, b"\n<!doctype html>"), "does not serve metrics"),
        (lambda: (200, {}, b'{"status": "ok"}'), "does not serve metrics"),
        (lambda: (200, {"Content-Length": 99}, b"# HELP"), "cannot be reached"),
        (lambda: (200, {}, f'{TICK}{{host_name="a'.encode()), "a line that cannot be read"),
        (lambda: (200, {}, f"{TICK}{{host_name=a}} 1".encode()), "a line that cannot be read"),
        (
            lambda: (200, {"Content-Encoding": "gzip"}, gzip.compress(b"#" * (MOST_BYTES + 1), 1)),
            "more than 64 MiB",
        ),
    ],
)
def test_a_url_that_gives_no_metrics_is_a_connection_that_is_down(site, answer, cause):
    site.app.tick(0, 30 * M, report=DAY)
    site.app.run("report", 70, outcome="failed")
    site.app.run("report", 5 * M)
    site.scan(M, 2 * M)
    site.answer = answer()
    site.scan(6 * M, 12 * M)
    assert site.history() == ["opened failing"]
    assert cause in site.result.errors[0]
    site.answer = None
    assert (site.scan(20 * M), site.blind()) == (set(), [])


def test_pages_as_people_and_libraries_write_them_read_alike(site):
    registry, name = CollectorRegistry(), 'App\\Jobs\\"Sync"} {\n'
    Gauge(TICK, "", registry=registry).set(ORIGIN + 2 * HOUR)
    running = Gauge(gauge("running_since"), "", ["task"], registry=registry)
    running.labels(name).set(ORIGIN)
    by_hand = (
        f'{gauge("running_since")} {{ task = "b", x="1", }}\t{ORIGIN} 1780000000000\r\n'
        f'{gauge("last_seen")}{{x="1",task="b"}} {ORIGIN} # {{trace_id="1"}} 1\r\n'
        'other{not even="valid \xff\n# EOF'
    )
    site.answer = (200, {}, generate_latest(registry) + by_hand.encode("latin-1"))
    assert site.scan(2 * HOUR) == {f"overrunning {name}", "overrunning b"}
    assert Task.objects.get(name="b").last_start == ORIGIN


def test_an_interval_that_would_put_the_next_due_time_off_the_calendar_is_not_kept(site):
    site.app.tick(0, M, report=DAY, other=DAY)
    site.app.write(gauge("interval"), "report", 5, 1e12)
    site.scan(30)
    assert dict(Task.objects.values_list("name", "interval")) == {"report": None, "other": DAY}


def test_a_due_time_that_turns_to_nonsense_is_unknown_and_then_still_missed(site):
    site.app.tick(0, 20 * M, report=10 * M)
    site.app.run("report", 2)
    site.app.write(gauge("previous_due"), "report", 16 * M + 5, "NaN")
    assert site.scan(*range(M + 30, 17 * M, 5 * M)) == set()
    assert site.health("report") == "unknown"
    assert (site.scan(17 * M + 30), site.result.errors) == ({"missed report"}, [])


def test_a_selector_narrows_a_scrape_and_the_connection_test_stores_nothing(site):
    site.app.tick(0, M, report=DAY, other=DAY)
    site.at, site.connection.selector = 30, 'task!~"o.*"'
    with time_machine.travel(moment(30)):
        assert check_connection(site.connection) == "It answers. Services: 1. Tasks: 1."
    assert not ScrapeHistory.objects.exists()


@pytest.mark.parametrize(
    "fields",
    [
        {"profile": "kubernetes"},
        *({"selector": f'task=~"{pattern}"'} for pattern in ["(", "x{9999}", "(" * 490]),
    ],
)
def test_what_a_scrape_cannot_do_is_refused_when_saved(db, fields):
    with pytest.raises(ValidationError) as refusal:
        Connection(name="x", url="http://127.0.0.1:1", kind="scrape", **fields).full_clean()
    assert list(refusal.value.message_dict) == list(fields)
