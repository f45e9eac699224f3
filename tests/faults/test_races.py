"""Passes that race a person, and passes that are stopped with SIGSTOP and later continued."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest

from tests.faults.site import REAL_TIME
from tests.support.processes import wait_until

PASSES = """
from scanner.jobs import JOBS, run_job
from pathlib import Path
for _ in range(2000):
    run_job(JOBS["scan"], wait=True)
    if Path("enough").exists():
        break
"""
# `truant scan`, which stops itself just before it calls the function named.
STOPPING_SCAN = """
import importlib, os, signal, sys, django
os.environ["DJANGO_SETTINGS_MODULE"] = "dashboard.server.settings"
django.setup()
path, _, name = sys.argv.pop().rpartition(".")
module = importlib.import_module(path)
real = getattr(module, name)
def stopping(*args):
    setattr(module, name, real)
    os.kill(os.getpid(), signal.SIGSTOP)
    return real(*args)
setattr(module, name, stopping)
from dashboard.server.cli import main
main()
"""
BEFORE_WRITING, IN_A_TRANSACTION = (
    "scanner.evaluation.recording._batches",
    "issues.ledger.apply_locked",
)


@pytest.fixture(params=["sqlite", "postgresql"])
def site(request, make_truant, make_site):
    """Only the passes that a test starts."""
    site = make_site(make_truant(request.param))
    site.truant.serve(timer=False)
    assert site.report("job", "failed").ok
    return site


def stopped_scan(site, where):
    scan = site.truant.start("python", "-c", STOPPING_SCAN, "scan", where)
    assert os.WIFSTOPPED(os.waitpid(scan.popen.pid, os.WUNTRACED)[1]), scan.output
    return scan


def resume(scan):
    scan.popen.send_signal(signal.SIGCONT)
    return scan.popen.wait(60)


def history(site):
    entries = site.api("issues/1/history?limit=1000").json()["items"]
    return [(entry["action"], entry["by"], entry["note"]) for entry in entries]


def test_two_passes_and_a_person_never_overwrite_each_other(site):
    racers = [site.truant.start("truant", "shell", "-c", PASSES) for _ in range(2)]
    wait_until(site.issues)
    done, began = [], time.time()
    for number in range(1, 2000):
        # Each report gives the passes a change to write to the issue that the person acts on.
        assert site.report("job", "succeeded" if number % 3 else "failed", run_id=str(number)).ok
        verb = ("ignore", "reopen", "resolve", "reopen")[number % 4]
        assert site.api(f"issues/1/{verb}", {"note": str(number)}).ok
        done.append(str(number))
        if number >= 60 and time.time() - began > 2 and len(history(site)) > number + 3:
            break
    assert site.api("issues/1/ignore", {"note": "last"}).ok
    assert site.report("job", "failed", run_id="last").ok
    site.wait_for_pass()
    (site.truant.folder / "enough").touch()
    assert [racer.popen.wait(60) for racer in racers] == [0, 0], site.log

    entries = history(site)
    assert [note for _, by, note in entries if by == "admin"] == [*done, "last"]
    assert site.issues() == [("job", "failing", "ignored")]
    # A lost update would show as a change that cannot follow the one before it.
    changes = [entry for entry in entries if entry[0] != "commented"]
    next_notes = [*(note for _, _, note in changes[2:]), ""]
    for ((before, *_), (action, by, _)), next_note in zip(
        pairwise(changes), next_notes, strict=True
    ):
        assert by != "truant" or before != "ignored"
        # An episode that is already over is recorded even on an issue that a person has reopened.
        if "and has recovered" not in next_note:
            assert action != before
            assert by != "truant" or (before == "resolved") == (action == "reopened")


def test_a_pass_that_was_stopped_past_its_lease_writes_nothing_when_it_continues(site):
    stale = stopped_scan(site, BEFORE_WRITING)
    site.skip_lease_term()
    site.truant.run("scan")
    assert site.report("job", "succeeded", run_id="2").ok
    site.truant.run("scan")
    assert site.api("issues/1/comment", {"note": "fixed"}).ok
    assert resume(stale) == 1
    assert "another process took over" in stale.output
    assert [action for action, _, _ in history(site)] == ["opened", "resolved", "commented"]
    assert len(site.messages) == 2
    site.assert_clean_log()


@pytest.mark.parametrize("site", ["postgresql"], indirect=True)
def test_postgresql_ends_the_transaction_of_a_stopped_pass(site):
    limit = "from django.db import connection as c; k = c.cursor(); k.execute('SHOW {}'); print(*k.fetchone())"  # noqa: E501
    setting = "idle_in_transaction_session_timeout"
    assert site.truant.python(limit.format(setting)) == "1min"
    if not REAL_TIME:
        site.truant.env["PGOPTIONS"] = f"-c {setting}=1s"
    stale = stopped_scan(site, IN_A_TRANSACTION)
    site.truant.env.pop("PGOPTIONS", None)
    assert site.report("job", "failed", run_id="2").ok
    site.skip_lease_term()
    assert site.truant.json("scan")["opened"] == 1
    assert resume(stale) == 1
    assert site.issues() == [("job", "failing", "open")]
    site.assert_clean_log()


@pytest.mark.parametrize("site", ["sqlite"], indirect=True)
def test_on_sqlite_a_stopped_command_holds_up_writers_and_truant_says_so(site):
    assert site.api("issues").ok  # A token's first use in an hour is noted, which is a write.
    stale = stopped_scan(site, IN_A_TRANSACTION)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(site.report, "other", "failed")
        wait_until(lambda: "reports cannot be stored" in site.problems(), step=0.2)
        assert site.api("issues").ok
        assert resume(stale) == 0
        assert waiting.result().status_code in (200, 503)
    wait_until(lambda: site.report("other", "failed").ok)
    site.truant.run("scan")
    assert [task for task, _, _ in site.issues()] == ["job", "other"]
