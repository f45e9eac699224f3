"""`truant demo`, started for real by a user who already has a Truant and a client set up."""

import os
import re
import signal
import socket
from pathlib import Path

import pytest
import requests

from tests.support.instance import Instance
from tests.support.processes import accepts, wait_until

EXPECTED = {
    ("warehouse", None, "scheduler_stopped"),
    ("shop", "rates:refresh", "failing"),
    ("shop", "search:reindex", "stalled"),
    ("shop", "receipts", "queue_backlog"),
    ("billing", "payouts:settle", "failing"),
    ("billing", "ledger:backup", "overrunning"),
    ("billing", "ledger:backup", "skipping"),
    ("billing", "reminders:send", "missed"),
}


@pytest.fixture
def own_server():
    """Stands for each server that the user's settings name. It never answers."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        yield server


@pytest.fixture
def user(tmp_path, own_server):
    address = f"127.0.0.1:{own_server.getsockname()[1]}"
    instance = Instance(
        tmp_path,
        HOME=str(tmp_path / "home"),
        TMPDIR=str(tmp_path / "tmp"),
        DATABASE_URL=f"postgres://truant@{address}/truant",
        REDIS_URL=f"redis://{address}/0",
        EMAIL_URL=f"smtp://{address}",
        SITE_URL=f"https://{address}",
        TRUANT_STATE_DIR=str(tmp_path / "spool"),
        TRUANT_ENVIRONMENT="staging",
        **dict.fromkeys(
            ["PROMETHEUS_URL", "TRUANT_HEARTBEAT_URL", "TRUANT_URL", "http_proxy"],
            f"http://{address}",
        ),
    )
    (tmp_path / "tmp").mkdir()
    (tmp_path / ".env").write_text("TIME_ZONE=not a zone\n")
    yield instance
    instance.close()


def start(user):
    return user.start("truant", "demo", "--bind", f"127.0.0.1:{user.port}")


def assert_no_trace(user, own_server):
    left = {path.name for path in user.folder.rglob("*")}
    assert left - {"truant-0.log"} == {".env", "tmp"}
    with pytest.raises(BlockingIOError):
        own_server.accept()


def assert_clean_exit(demo):
    assert demo.popen.wait(60) == 0, demo.output
    with pytest.raises(ProcessLookupError):
        os.killpg(demo.popen.pid, 0)
    assert "Traceback" not in demo.output
    assert demo.output.endswith("its folder is removed.\n")


def signed_in(url, password):
    session = requests.Session()
    session.get(f"{url}/accounts/login/")
    token = session.cookies["csrftoken"]
    form = {"username": "admin", "password": password, "csrfmiddlewaretoken": token}
    assert session.post(f"{url}/accounts/login/", form).url == f"{url}/"
    return session


@pytest.mark.timeout(300)
def test_real_jobs_open_each_issue_and_nothing_is_left(user, own_server, tmp_path_factory):
    demo = start(user)
    folder = demo.wait_until(lambda: re.search(r"its folder, (.*)\n", demo.output))[1]
    assert f"{user.url}/" in demo.output
    pages = signed_in(user.url, re.search(r"password (\S+)", demo.output)[1])
    inside = Instance(tmp_path_factory.mktemp("inside"), TRUANT_DATA_DIR=str(Path(folder, "data")))
    token = inside.run("token", "create", "admin").stdout.strip()

    def issues_once_all_have_shown():
        headers = {"Authorization": f"Bearer {token}"}
        issues = user.get("/api/v1/issues", headers=headers).json()["items"]
        found = {(issue["service"], issue["task"], issue["kind"]): issue for issue in issues}
        returned = found.get(("shop", "rates:refresh", "failing"), {}).get("severity") == "critical"
        return returned and found.keys() >= EXPECTED and found

    found = wait_until(issues_once_all_have_shown, timeout=200, step=1)
    assert found.keys() == EXPECTED
    assert {issue["environment"] for issue in found.values()} == {"production"}
    assert "payouts:settle" in pages.get(user.url).text
    costs = pages.get(f"{user.url}/costs/export.csv").text
    assert all(word in costs for word in ["storefront", "finance", "rows_read", "cpu_seconds"])

    demo.popen.terminate()
    assert_clean_exit(demo)
    assert_no_trace(user, own_server)


def test_ctrl_c_while_it_starts_leaves_nothing(user, own_server):
    demo = start(user)
    demo.wait_until(lambda: accepts(user.port))
    demo.signal_group(signal.SIGINT)
    assert_clean_exit(demo)
    assert_no_trace(user, own_server)


def test_a_taken_port_is_named(user, own_server):
    with socket.create_server(("127.0.0.1", user.port)):
        result = user.run("demo", "--bind", f"127.0.0.1:{user.port}", expect=1)
    assert f"Cannot listen on 127.0.0.1:{user.port}" in result.stderr
    assert "truant demo --bind" in result.stderr
    assert_no_trace(user, own_server)


@pytest.mark.parametrize("bind", ["8000", ":8000", "127.0.0.1:0", "127.0.0.1:70000"])
def test_a_bad_address_is_explained(user, bind):
    assert f'not "{bind}"' in user.run("demo", "--bind", bind, expect=1).stderr
