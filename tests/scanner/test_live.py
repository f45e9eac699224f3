"""The periodic scan, each way that it runs, against a Prometheus that scrapes a live target."""

import time

import pytest

from tests.support.listener import Listener
from tests.support.processes import free_port, wait_until
from tests.support.prometheus import Prometheus
from tests.support.scheduler import DAY, TICK, Scheduler


class App:
    def __init__(self):
        self.scheduler = Scheduler(int(time.time()) - 60)
        self.scheduler.tick(0, 60, report=DAY)
        self.scheduler.run("report", 2)
        self.up = True

    @property
    def now(self):
        return time.time() - self.scheduler.origin

    def run(self, outcome):
        self.scheduler.run("report", self.now, took=0.001, outcome=outcome)

    def answer(self, request):
        self.scheduler.write(TICK, None, self.now, time.time())
        body = self.scheduler.exposition({"service_name": "shop"}, self.now)
        return (200 if self.up else 500), {"Content-Type": "text/plain; version=0.0.4"}, body


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    app = App()
    target = Listener(app.answer)
    folder = tmp_path_factory.mktemp("prometheus")
    app.store = Prometheus(folder, scrape=[target.port], interval="250ms")
    wait_until(lambda: app.store.query(TICK))
    yield app
    app.store.stop()
    target.stop()


def open_kinds(truant):
    return [issue["kind"] for issue in truant.json("issues")]


def scanned(truant):
    truant.run("scan")
    return open_kinds(truant)


def test_scan_follows_failures_and_a_target_that_goes_stale(truant, live):
    truant.env["PROMETHEUS_URL"] = live.store.url + "/"
    truant.apply('[defaults]\nsilent_after = "3s"')
    live.run("failed")
    wait_until(lambda: scanned(truant) == ["failing"])
    live.up = False
    try:
        wait_until(lambda: "service_silent" in scanned(truant))
        assert sorted(open_kinds(truant)) == ["failing", "service_silent"]
    finally:
        live.up = True
    live.run("succeeded")
    wait_until(lambda: scanned(truant) == [])
    counts = truant.json("scan")
    assert counts | {"queries": 0} == {
        "tasks": 1,
        "opened": 0,
        "reopened": 0,
        "resolved": 0,
        "queries": 0,
        "errors": [],
    }


def test_the_timer_inside_the_server_scans(truant, live):
    truant.serve(PROMETHEUS_URL=live.store.url, TRUANT_SCAN_INTERVAL="1")
    live.run("failed")
    wait_until(lambda: open_kinds(truant) == ["failing"])
    live.run("succeeded")
    wait_until(lambda: open_kinds(truant) == [])


def test_beat_and_a_worker_scan_through_redis(truant, live, redis_server):
    truant.env |= {
        "PROMETHEUS_URL": live.store.url,
        "REDIS_URL": redis_server.url,
        "TRUANT_SCAN_INTERVAL": "1",
    }
    live.run("failed")
    truant.start("celery", "-A", "dashboard.celery", "beat")
    truant.start("celery", "-A", "dashboard.celery", "worker", "--concurrency", "2")
    wait_until(lambda: open_kinds(truant) == ["failing"])
    live.run("succeeded")
    wait_until(lambda: open_kinds(truant) == [])


def test_tick_runs_what_is_due_and_then_nothing(truant, live):
    truant.env |= {"PROMETHEUS_URL": live.store.url, "TRUANT_SCAN_INTERVAL": "1h"}
    live.run("failed")
    wait_until(
        lambda: live.store.query(
            "schedule_task_last_seen_seconds > schedule_task_last_succeeded_seconds"
        )
    )
    assert "scan" in truant.run("tick").stdout
    assert open_kinds(truant) == ["failing"]
    assert "scan" not in truant.run("tick").stdout
    live.run("succeeded")


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        (f"http://127.0.0.1:{free_port()}", "Connection refused"),
        ("localhost:9090", "http or https"),
    ],
    ids=["unreachable", "no scheme"],
)
def test_scan_exits_1_and_names_the_cause(truant, url, cause):
    assert cause in truant.run("scan", expect=1, PROMETHEUS_URL=url).stderr
    assert cause in truant.json("scan", expect=1, PROMETHEUS_URL=url)["errors"][0]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("TRUANT_SCAN_INTERVAL", "0"),
        ("TRUANT_SCAN_INTERVAL", "often"),
        ("SITE_URL", "truant.example"),
        ("TIME_ZONE", "Mars/Base"),
        ("DATABASE_URL", "mysql://x"),
        ("EMAIL_URL", "mail.example"),
    ],
)
def test_a_bad_setting_is_named(truant, name, value):
    assert f"cannot start: {name}: " in truant.run("scan", expect=1, **{name: value}).stderr
