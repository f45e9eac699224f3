"""`truant serve` with stalled clients, too many connections, and parts that hang."""

import json
import resource
import select
import signal
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psycopg
import pytest
import requests

from tests.support.processes import Process, wait_until
from truant.runs import uptime

READ_GAPS = """
import time
from truant.runs.uptime import read_uptime
print([list(gap) for gap in read_uptime(time.time()).outages.gaps])
"""


def serve_after(truant, preparation):
    """Start the server in an interpreter that has first run this code."""
    code = f"{preparation}\nfrom dashboard.server.cli import main\nmain()"
    command = [sys.executable, "-c", code, "serve", "--bind", f"127.0.0.1:{truant.port}"]
    env = truant.env | {"REDIS_URL": "redis://127.0.0.1:1/0"}
    truant.processes.append(server := Process(command, truant.folder / "log", env=env))
    server.wait_until(lambda: truant.get("/health/live").ok)
    return server


@pytest.fixture
def connect():
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(before[0], 2048), before[1]))
    with ExitStack() as stack:
        yield lambda truant: stack.enter_context(
            socket.create_connection(("127.0.0.1", truant.port), timeout=30)
        )
    resource.setrlimit(resource.RLIMIT_NOFILE, before)


def test_stalled_posts_hold_up_no_page_check_or_report(truant, connect):
    key = truant.run("key", "create", "shop").stdout.strip()
    truant.serve(timer=False)
    head = (
        "POST {} HTTP/1.1\r\nHost: localhost\r\nCookie: csrftoken={}\r\n"
        "Content-Type: application/x-www-form-urlencoded\r\nContent-Length: 100\r\n\r\nhalf"
    )
    for path in ["/accounts/login/", "/health/monitor", f"/events/{key}", f"/ping/{key}/job"] * 20:
        connect(truant).sendall(head.format(path, "x" * 32).encode())
    assert requests.get(f"{truant.url}/accounts/login/", timeout=20).ok
    assert "the database does not answer" not in truant.get("/health/monitor").json()["problems"]
    assert truant.get(f"/ping/{key}/job?create=1").status_code == 201


def test_more_silent_connections_than_files_shut_nobody_out(truant, connect):
    key = truant.run("key", "create", "shop").stdout.strip()
    limit = "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))"
    server = serve_after(truant, limit)
    for _ in range(1100):
        connect(truant)
    assert truant.get(f"/ping/{key}/job?create=1").status_code == 201
    # Each thread opens the database now, for the first time.
    with ThreadPoolExecutor(12) as pool:
        answers = list(pool.map(truant.get, ["/accounts/login/", "/health/monitor"] * 12))
    assert all(answer.ok for answer in answers[::2])
    assert "the database does not answer" not in "".join(answer.text for answer in answers)
    assert "Too many open files" not in server.output
    assert json.loads(truant.python(READ_GAPS)) == []


def test_dropping_uploads_to_pages_is_no_gap(truant, connect):
    truant.serve(timer=False)
    head = b"POST /accounts/login/ HTTP/1.1\r\nHost: localhost\r\nContent-Length: 200000\r\n\r\n"
    clients = [connect(truant) for _ in range(70)]
    for client in clients:
        client.sendall(head)
    assert truant.get("/accounts/login/").ok
    for client in clients:
        client.sendall(bytes(100_000))
    assert select.select(clients, [], [], 20)[0], "none was dropped"
    time.sleep(2 * uptime.BEAT)
    assert json.loads(truant.python(READ_GAPS)) == []


def test_a_blocked_event_loop_is_a_gap(truant):
    key = truant.run("key", "create", "shop").stdout.strip()
    # Python runs a signal's handler in the loop's thread, and the writer's thread goes on.
    block = "import signal, time; signal.signal(signal.SIGUSR1, lambda *_: time.sleep(6))"
    server = serve_after(truant, block)
    assert truant.get(f"/ping/{key}/job?create=1").ok
    server.popen.send_signal(signal.SIGUSR1)
    blocked_at = time.time()
    gaps = wait_until(lambda: json.loads(truant.python(READ_GAPS)), timeout=30)
    assert gaps[0][0] < blocked_at + 2 < gaps[0][1]


def test_the_health_checks_answer_while_the_database_hangs(make_truant):
    truant = make_truant("postgresql")
    truant.serve(timer=False)
    with psycopg.connect(truant.env["DATABASE_URL"]) as holder, ThreadPoolExecutor(12) as pool:
        tables = holder.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        holder.execute(f"LOCK TABLE {', '.join(name for (name,) in tables)}")
        answers = list(pool.map(truant.get, ["/health/monitor", "/health/schedule"] * 6))
        assert truant.get("/health/live").ok
    monitor = {"ok": False, "problems": ["the database does not answer"]}
    assert [(a.status_code, a.json()) for a in answers] == [
        (503, monitor),
        (503, {"ok": False}),
    ] * 6
    wait_until(lambda: truant.get("/health/monitor").json() != monitor)
