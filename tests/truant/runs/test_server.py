"""Reports sent to real servers, on SQLite and PostgreSQL."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from tests.support.instance import Instance
from tests.support.processes import require, wait_until
from tests.support.servers import PostgreSQL
from truant.judge.facts import TaskKey
from truant.runs import uptime
from truant.runs.events import Event, Refusal, Step
from truant.runs.ingest import beats, writer
from truant.runs.ingest.storing import Submission
from truant.runs.models import Attempt


def start(instance):
    instance.key = instance.run("key", "create", "shop").stdout.removesuffix("\n")
    instance.serve(timer=False)
    return instance


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def served(request, make_shared_truant):
    return start(make_shared_truant(request.param))


def event(task, state="succeeded", run_id="r", **fields):
    return {"task": task, "run_id": run_id, "state": state, **fields}


def send(instance, body, key=None):
    return instance.post(f"/events/{key or instance.key}", json=body)


def kinds(instance, task):
    instance.run("scan")
    return [issue["kind"] for issue in instance.json("issues") if issue["task"] == task]


def test_curl_needs_no_content_type_and_a_replay_changes_nothing(served):
    body = "\n".join(json.dumps(event("curl", state)) for state in ("started", "succeeded"))
    curl = [require("curl"), "-fsS", "--data-binary", body, f"{served.url}/events/{served.key}"]
    seen = []
    for _ in range(2):
        assert json.loads(subprocess.check_output(curl)) == {"accepted": 2}
        seen.append(served.json("runs", "--task", "curl"))
    assert seen[0] == seen[1]
    assert [(run["service"], run["state"]) for run in seen[0]] == [("shop", "succeeded")]


def test_nothing_of_a_refused_request_is_stored(served):
    answer = send(served, [event("refused"), event("refused", occurred_at="2027-03-01T02:00")])
    assert answer.status_code == 400
    assert answer.json().items() >= {"field": "occurred_at", "position": 1}.items()
    assert send(served, event("refused", output="x" * 2**20)).status_code == 413
    assert send(served, event("refused"), key="0" * 32).status_code == 401
    assert served.get(f"/events/{served.key}").status_code == 405
    assert served.run("runs", "--task", "refused").stdout == "No runs.\n"


def test_odd_values_and_the_largest_batch_are_stored(served):
    odd = dict.fromkeys(["message", "error", "output", "host", "partition"], "\0\ud800%s{rows}'")
    odd |= {"meta": {"\0": "\udfff"}, "usage": {"\0": 2**53}, "items_total": 2**53}
    batch = [event("odd", run_id=n, occurred_at=n, exit_code=-9, **odd) for n in range(1000)]
    assert send(served, batch).json() == {"accepted": 1000}
    (attempt,) = served.json("runs", "--task", "odd", "--limit", 1)[0]["attempts"]
    assert (attempt["output"], attempt["items_total"]) == ("\ufffd\ufffd%s{rows}'", 2**53)
    assert served.post(f"/queues/{served.key}", json={"queue": "odd", "depth": 2**53}).ok


def test_a_revoked_key_stops_at_once_and_no_key_is_stored_or_listed(served):
    key = served.run("key", "create", "other").stdout.strip()
    assert send(served, event("keyed"), key).ok
    served.run("key", "revoke", key)
    assert send(served, event("keyed"), key).status_code == 401
    listed = served.json("key", "list")
    assert [bool(row["revoked_at"]) for row in listed] == [True, False]
    stored = served.python("from truant.catalog.models import *; print(ReportKey.objects.values())")
    assert key not in stored + json.dumps(listed)
    assert "no such key" in served.run("key", "revoke", "99", expect=1).stderr


def test_two_servers_merge_the_same_runs_without_losing_an_update(served, tmp_path):
    other = Instance(tmp_path)
    other.env, other.key = served.env, served.key
    steps = [("started", {}), ("progress", {"items_total": 5}), ("succeeded", {"host": "h"})]
    events = [
        event(f"shared-{n % 5}", state, n, occurred_at=1000 + n, environment="two", **fields)
        for n in range(40)
        for state, fields in steps
    ]
    try:
        other.serve(timer=False)
        with ThreadPoolExecutor(12) as pool:
            assert all(answer.ok for answer in pool.map(send, [served, other] * 60, events))
    finally:
        other.close()
    attempts = [run["attempts"][0] for run in served.json("runs", "--environment", "two")]
    assert [(a["duration_seconds"], a["items_total"], a["host"]) for a in attempts] == [
        (0, 5, "h")
    ] * 40
    latest = "Summary.objects.filter(task__name__startswith='shared').values_list('last_success')"
    summaries = served.python(f"from truant.runs.models import *; print(sorted({latest}))")
    assert summaries == str([(1000.0 + n,) for n in range(35, 40)])


def test_a_task_whose_dispatch_is_off_is_missed_while_the_server_is_live(truant):
    start(truant)
    truant.apply("[defaults]\nmissed_after = 1\nearly_by = 0")
    assert send(truant, [event("tick", state, every=1) for state in ("started", "succeeded")]).ok
    assert wait_until(lambda: kinds(truant, "tick")) == ["missed"]
    assert truant.get("/health/live").ok


def test_a_worker_killed_after_its_commit_is_no_issue(truant, listen):
    start(truant)
    output = truant.folder / "output"
    store = listen(lambda request: (200 if output.exists() else 404, {}, b""))
    worker = (
        "import os, pathlib, sys, requests, time\n"
        "event = dict(task='export', run_id='r', state='started', occurred_at=time.time() - 7200)\n"
        "requests.post(sys.argv[1], json=event).raise_for_status()\n"
        "pathlib.Path(sys.argv[2]).touch()\n"
        "os.kill(os.getpid(), 9)"
    )
    url = f"{truant.url}/events/{truant.key}"
    assert subprocess.run([sys.executable, "-c", worker, url, output]).returncode == -9
    asked = f"completion_url='{store.url}/{{run_id}}'"
    truant.python(f"from truant.catalog.models import *; Task.objects.update({asked})")
    assert kinds(truant, "export") == []
    assert truant.json("runs")[0]["reconciliation"] == "output complete, notification missing"


def gaps(instance):
    record = "from truant.runs.uptime import *; import time; "
    record += "print(len(read_uptime(time.time()).unnoticed))"
    return int(instance.python(record))


def test_what_was_answered_survives_a_kill_and_a_quick_restart_is_a_gap(truant):
    start(truant)
    assert send(truant, event("durable")).ok
    os.kill(truant.server.popen.pid, signal.SIGKILL)
    truant.server.kill()
    truant.serve(timer=False)
    assert send(truant, event("durable", run_id="after")).ok
    assert len(truant.json("runs")) == 2
    assert gaps(truant) >= 1


def test_the_server_says_503_while_the_database_is_away_and_then_recovers(tmp_path):
    database = PostgreSQL()
    instance = Instance(tmp_path, DATABASE_URL=database.url(database.create_database()))
    try:
        instance.run("migrate")
        start(instance)
        assert send(instance, event("away")).ok
        database.stop()
        answer = send(instance, event("away", run_id="refused"))
        assert (answer.status_code, answer.headers["Retry-After"]) == (503, "5")
        assert requests.get(f"{instance.url}/health/live").ok
        database.start()
        assert send(instance, event("away", run_id="back")).ok
        assert [run["run_id"] for run in instance.json("runs")] == ["back", "r"]
        wait_until(lambda: gaps(instance))
    finally:
        instance.close()
        database.remove()


def submission(run_id, **values):
    key = TaskKey("shop", "production", "job")
    return Submission([Event(key, run_id, Step.STARTED, time.time(), values=values)])


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("poison", [{"host": object()}, {"no_such_column": 1}])
def test_one_bad_report_does_not_fail_its_neighbours(poison):
    batch = [submission("a"), submission("b", **poison), submission("c")]
    outcomes = writer.Writer()._store(batch)
    assert [isinstance(outcome, Refusal) for outcome in outcomes] == [False, True, False]
    assert Attempt.objects.count() == 2


def in_a_loop(scenario):
    with ThreadPoolExecutor() as pool:
        return pool.submit(asyncio.run, scenario()).result()


def test_a_full_queue_turns_reports_away(monkeypatch):
    monkeypatch.setattr(writer, "MAX_WAITING", 1)

    async def fill():
        stalled = writer.Writer()
        stalled.submit(submission("a"))
        stalled.submit(submission("b"))

    with pytest.raises(Refusal) as caught:
        in_a_loop(fill)
    assert caught.value.status == 503


def test_a_stuck_writer_turns_new_reports_away_and_later_the_waiting_ones(monkeypatch):
    monkeypatch.setattr(writer, "_connect", lambda: None)
    hanging = threading.Event()

    def hang():
        hanging.set()
        threading.Event().wait()

    async def get_stuck():
        (stuck := writer.Writer()).start()
        waiting = [stuck.ask(hang)]
        assert hanging.wait(30)
        waiting.append(stuck.submit(submission("queued")))
        monkeypatch.setattr(writer, "STUCK_AFTER", 0)
        with pytest.raises(Refusal) as caught:
            stuck.submit(submission("new"))
        stuck.beat()
        assert not any(answer.done() for answer in waiting)
        monkeypatch.setattr(writer, "GIVE_UP_AFTER", 0)
        stuck.beat()
        return [*(answer.exception() for answer in waiting), caught.value]

    refusals = in_a_loop(get_stuck)
    assert [refusal.status for refusal in refusals] == [503] * 3
    assert ["Nothing was stored" in str(refusal) for refusal in refusals] == [False, True, True]


def test_an_answer_is_the_same_however_it_is_sent(served):
    """An answer on a connection that stays open takes a shorter way than the others."""
    path = f"/ping/{served.key}/either-way?create=1"
    served.get(path)
    answers = [served.get(path), served.get(path, headers={"Connection": "close"})]
    assert [answer.text for answer in answers] == ["OK", "OK"]
    answers.append(requests.head(served.url + path, timeout=60))
    for answer in answers:
        del answer.headers["Date"]
        answer.headers.pop("Connection", None)
    assert answers[0].headers == answers[1].headers == answers[2].headers


@pytest.mark.django_db
def test_a_stall_or_a_refusal_breaks_the_record_of_uptime(monkeypatch):
    monkeypatch.setattr(beats, "steady_time", lambda: now)
    recorder = beats.Recorder()
    for now in (100, 101, 103, 120, 121):
        recorder.beat(now)
    recorder.interrupt()
    recorder.beat(now := 122)
    assert uptime.read_uptime(123).outages.gaps == ((103, 120), (121, 122))
    assert uptime.read_uptime(125).outages.as_of == 123.5
    assert uptime.read_uptime(130).outages.gaps[-1] == (122, 130)
