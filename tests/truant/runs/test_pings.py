"""Healthchecks' ping API: real clients against real servers, and what the pings then mean."""

import asyncio
import re
import subprocess
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from uuid import UUID

import pytest
import requests
from django.utils import timezone

from tests.factories import ServiceFactory, TaskFactory
from tests.support.instance import BIN, PASSWORD
from tests.support.processes import require, wait_until
from tests.support.timeline import Timeline, at
from truant.actors import TRUANT
from truant.catalog.keys import create_key, digest_of
from truant.catalog.models import Task
from truant.judge.facts import TaskKey
from truant.runs.events import Event, Note, Step
from truant.runs.ingest import registration
from truant.runs.ingest.storing import Submission, store
from truant.runs.models import Attempt
from truant.runs.protocols import ping_creation, ping_targets, pings
from truant.runs.protocols.exchange import Request

KEY, OTHER_KEY, REVOKED_KEY = "k" * 22, "o" * 22, "r" * 22
RID, OTHER_RID = (str(UUID(int=0xABC + n)) for n in range(2))
NAMES = [
    "answers",
    "curl",
    "rid",
    "bots",
    "body",
    "log",
    "gone",
    "metrics",
    "gauges:nightly",
    "twice",
]
UUIDS = {name: str(UUID(int=0xA0 + n)) for n, name in enumerate(NAMES)}
SETUP = f"""
from truant.catalog.keys import create_key
from truant.catalog.models import Service, Task
shop = Service.objects.create(name="shop")
for name, uuid in {UUIDS}.items():
    Task.objects.create(service=shop, name=name, slug=name.split(":")[-1], uuid=uuid)
Task.objects.create(service=shop, name="nightly")
Task.objects.create(service=shop, name="no-slug")
staging = Service.objects.create(name="shop", environment="staging")
Task.objects.create(service=staging, name="again", slug="twice")
from django.utils import timezone
from truant.actors import TRUANT
for name, key in [("shop", {KEY!r}), ("other", {OTHER_KEY!r}), ("shop", {REVOKED_KEY!r})]:
    create_key(name, timezone.now(), TRUANT, key)
"""
JOB = TaskKey("shop", "production", "job")


@pytest.fixture(scope="module")
def served(make_shared_truant):
    truant = make_shared_truant()
    truant.python(SETUP)
    truant.create_admin()
    truant.serve(timer=False)
    token = truant.run("token", "create", "admin").stdout.strip()
    truant.authorization = {"Authorization": f"Bearer {token}"}
    return truant


def runs(truant, task):
    answer = truant.get("/api/v1/runs", params={"task": task}, headers=truant.authorization)
    return answer.json()["items"]


def curl(truant, path, *options, input=b""):
    command = [require("curl"), "-fsS", *options, f"{truant.url}/ping/{path}"]
    return subprocess.run(command, input=input, capture_output=True, check=True).stdout


@pytest.mark.parametrize(
    ("path", "status", "body"),
    [
        *((f"{{uuid}}{end}", 200, "OK") for end in ("", "/", "/start", "/log", "/fail", "/255")),
        *((f"{{key}}/answers{end}", 200, "OK") for end in ("", "/start", "/0", "?create=1")),
        (f"{{uuid}}?rid={RID.upper()}", 200, "OK"),
        ("{key}/no-slug", 200, "OK"),
        ("{uuid}/256", 400, "invalid url format"),
        ("{key}/Answers", 400, "invalid url format"),
        ("{key}/" + "x" * 101 + "?create=1", 400, "invalid url format"),
        ("{uuid}?rid=1", 400, "invalid uuid format"),
        ("{uuid}?rid=", 400, "invalid uuid format"),
        ("{key}/unknown?create=1&rid=1", 400, "invalid uuid format"),
        ("{key}/unknown", 404, "not found"),
        (f"{RID}?create=1", 404, "not found"),
        ("unknown/answers?create=1", 404, "not found"),
        (f"{OTHER_KEY}/answers", 404, "not found"),
        ("{key}/answers/", 404, "not found"),
        ("{uuid}/finish", 404, "not found"),
        ("{uuid}%0A", 404, "not found"),
        ("{key}/twice", 409, "ambiguous slug"),
    ],
)
def test_answers_are_those_of_healthchecks(served, path, status, body):
    url = f"{served.url}/ping/{path.format(uuid=UUIDS['answers'], key=KEY)}"
    for method in ("GET", "POST", "PUT", "HEAD"):
        answer = requests.request(method, url, timeout=60)
        assert (answer.status_code, answer.text) == (status, "" if method == "HEAD" else body)
        assert "no-store" in answer.headers["Cache-Control"]
        assert answer.headers.get("Ping-Body-Limit") == ("10000" if status == 200 else None)
        assert answer.headers.get("Access-Control-Allow-Origin") == ("*" if status == 200 else None)


def test_a_curl_that_retries_its_start_leaves_nothing_running(served):
    for suffix in ("start", "start"):
        assert curl(served, f"{UUIDS['curl']}/{suffix}") == b"OK"
    curl(served, f"{KEY}/curl/3", "--data-raw", "disk full")
    failed, lost = runs(served, "curl")
    assert (failed["state"], lost["state"]) == ("failed", "lost")
    (attempt,) = failed["attempts"]
    assert (attempt["exit_code"], attempt["output"]) == (3, "disk full")
    assert attempt["started_at"]


def test_a_rid_pairs_overlapping_runs_and_makes_a_repeat_harmless(served):
    for end in (f"/start?rid={RID}", f"/start?rid={OTHER_RID}", *[f"?rid={RID.upper()}"] * 2):
        curl(served, UUIDS["rid"] + end)
    states = {run["run_id"]: run["state"] for run in runs(served, "rid")}
    assert states == {RID: "succeeded", OTHER_RID: "running"}


def test_a_ping_carries_any_number_of_metrics_and_survives_bad_ones(served):
    curl(served, f"{KEY}/metrics?metric=rows:9000&metric=bytes:1e+06&metric=x&metric=%00:1&metric=")
    (run,) = runs(served, "metrics")
    assert (run["state"], run["attempts"][0]["metrics"]) == (
        "succeeded",
        {"rows": 9000, "bytes": 1e6},
    )


def test_link_previews_are_answered_and_not_recorded(served):
    for agent in (
        "Slackbot-LinkExpanding 1.0 (+https://api.slack.com/robots)",
        "Mozilla/5.0 (compatible; Discordbot/2.0; +https://discordapp.com)",
        "TelegramBot (like TwitterBot)",
        "Mozilla/5.0 (Windows NT 6.1; WOW64) SkypeUriPreview Preview/0.5",
    ):
        assert curl(served, UUIDS["bots"], "-A", agent) == b"OK"
        asked = served.get(f"/ping/{KEY}/previewed?create=1", headers={"User-Agent": agent})
        assert asked.status_code == 404
    assert runs(served, "bots") == []
    curl(served, UUIDS["bots"], "-A", "DiscordBot (https://example.com, 2.0) Python/3.11")
    assert len(runs(served, "bots")) == 1


def test_a_huge_binary_body_keeps_its_tail_and_renders(served):
    body = b"head" + b"x" * 3_000_000 + b"\0\xff<b>the end"
    curl(served, f"{UUIDS['body']}?rid={RID}", "-T", "-", input=body)
    (run,) = runs(served, "body")
    assert run["attempts"][0]["output"] == "x" * 9988 + "��<b>the end"
    with requests.Session() as session:
        sign_in = f"{served.url}/accounts/login/"
        token = session.get(sign_in).cookies["csrftoken"]
        form = {"username": "admin", "password": PASSWORD, "csrfmiddlewaretoken": token}
        session.post(sign_in, form)
        listing = session.get(f"{served.url}/runs/?task=body").text
        page = re.findall(r'href="(/runs/\d+/)', listing)[0]
        assert "��&lt;b&gt;the end" in session.get(served.url + page).text
        task_page = session.get(
            f"{served.url}/admin/catalog/task/{NAMES.index('body') + 1}/change/"
        )
        assert f"{served.url}/ping/{UUIDS['body']}" in task_page.text


def test_the_excess_of_a_body_is_never_held():
    chunks = ({"type": "", "body": bytes(65_536), "more_body": n} for n in range(999, -1, -1))

    async def receive():
        return next(chunks)

    tracemalloc.start()
    head, tail = asyncio.run(Request({}, receive, "").ends(pings.BODY_LIMIT))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(head) == len(tail) == pings.BODY_LIMIT
    assert peak < 5_000_000


def test_log_lines_add_up_and_outlive_the_finish(served):
    for suffix, body in [("start", ""), ("log", "one\n"), ("log", "two"), ("0", "done")]:
        curl(served, f"{UUIDS['log']}/{suffix}", "--data-raw", body)
    (run,) = runs(served, "log")
    assert run["attempts"][0]["message"].split()[1::2] == ["one", "two"]
    assert run["attempts"][0]["output"] == "done"


def test_a_slug_beats_a_name_so_that_pings_meet_a_gauge_task(served):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(served.get, [f"/ping/{KEY}/nightly?create=1"] * 30))
    assert (len(runs(served, "gauges:nightly")), runs(served, "nightly")) == (30, [])


def test_a_key_creates_tasks_in_its_own_service_only(served):
    answers = [served.get(f"/ping/{OTHER_KEY}/gone?create=1") for _ in range(2)]
    assert [(a.status_code, a.text) for a in answers] == [(201, "Created"), (200, "OK")]
    assert [run["service"] for run in runs(served, "gone")] == ["other"] * 2


def test_a_revoked_key_and_a_removed_uuid_stop_working(served):
    by_key, by_uuid = f"/ping/{REVOKED_KEY}/answers", f"/ping/{UUIDS['twice']}"
    assert served.get(by_key).ok
    assert served.get(by_uuid).ok
    served.run("key", "revoke", REVOKED_KEY)
    assert served.get(by_key).status_code == 404
    assert served.get(f"/ping/{REVOKED_KEY}/late?create=1").status_code == 404
    served.python(
        "from truant.catalog.models import *; Task.objects.filter(slug='twice').update(uuid=None)"
    )
    wait_until(lambda: served.get(by_uuid).status_code == 404)


def test_pings_that_are_looked_up_together_each_find_their_own_task(served):
    names = [f"together-{n}" for n in range(12)]
    with ThreadPoolExecutor(12) as pool:
        for query, status in [("", 404), ("?create=1", 201), ("", 200)]:
            answers = pool.map(served.get, [f"/ping/{KEY}/{name}{query}" for name in names])
            assert {answer.status_code for answer in answers} == {status}
    assert [len(runs(served, name)) for name in names] == [2] * 12


def test_borgmatic_reports_a_failed_backup_with_its_log(served, tmp_path):
    (config := tmp_path / "config.yaml").write_text(f"""
        source_directories: [{tmp_path}]
        repositories: [{{path: {tmp_path}/repository}}]
        local_path: {tmp_path}/borg
        user_runtime_directory: {tmp_path}
        user_state_directory: {tmp_path}
        healthchecks:
            ping_url: {served.url}/ping/{KEY}/borg
            create_slug: true
            send_logs: true
    """)
    # It stands for Borg, which borgmatic only starts.
    (borg := tmp_path / "borg").write_text(
        '#!/bin/sh\n[ "$1" = --version ] && echo borg 1.4.0 && exit\necho No space left >&2; exit 2'
    )
    borg.chmod(0o755)
    command = [BIN / "borgmatic", "--config", config, "prune"]
    assert subprocess.run(command, capture_output=True).returncode == 1
    borg.write_text("#!/bin/sh\necho borg 1.4.0")
    subprocess.run(command, capture_output=True, check=True)
    succeeded, failed = runs(served, "borg")
    assert (failed["state"], succeeded["state"]) == ("failed", "succeeded")
    assert "No space left" in failed["attempts"][0]["output"]
    assert succeeded["attempts"][0]["started_at"]


def test_a_log_ping_makes_no_run_and_changes_no_verdict(db):
    t = Timeline()
    t.declare("0 3 * * *")
    store([Submission([Note(JOB, RID, at("00:30"), "before any run")])])
    assert t.runs() == []
    for run_id, when in [("a", "01:00"), ("b", "02:00")]:
        store([Submission([Event(JOB, run_id, Step.FAILED, at(when), False)])])
    store(
        [Submission([Note(JOB, run_id, at("03:00"), run_id or "-")]) for run_id in ("a", "", "c")]
    )
    assert t.scan("05:00") == ["failing", "missed"]
    messages = Attempt.objects.values_list("run_id", "message")
    assert {run: text.split()[1::2] for run, text in messages} == {"a": ["a"], "b": ["-", "c"]}


def test_a_created_task_is_due_daily_with_an_hour_of_grace(db):
    t = Timeline()
    assert ping_creation.create(
        digest_of(create_key("shop", timezone.now(), TRUANT)), "job", at("12:00")
    ) == [ping_targets.Target(JOB)]
    store([Submission([Event(JOB, "", Step.SUCCEEDED, at("12:00"), False)])])
    assert (t.scan("03-02 13:00"), t.scan("03-02 13:00:01")) == ([], ["missed"])


def test_a_full_service_gets_no_new_task(db, monkeypatch):
    monkeypatch.setattr(registration, "MAX_TASKS", 1)
    digest = digest_of(create_key("shop", timezone.now(), TRUANT))
    assert [len(ping_creation.create(digest, slug, 1.0)) for slug in ("a", "b")] == [1, 0]
    assert Task.objects.count() == 1


@pytest.mark.parametrize("wanted", [{"job"}, {"job", "old", "new"}])
def test_a_look_up_finds_the_same_alone_and_with_others(db, wanted):
    TaskFactory(name="job")
    staging = ServiceFactory(environment="staging")
    TaskFactory(name="old", slug="job", retired_at="2027-01-01T00:00Z", service=staging)
    TaskFactory(name="new", slug="Job")
    TaskFactory(name="theirs", slug="job", service=ServiceFactory(name="other"))
    [found] = ping_targets._by_slug("shop", wanted)["job"]
    assert found.task == JOB._replace(name="new")
