"""The client against a real Truant."""

import json
import signal
import subprocess
import sys


def test_the_spool_delivers_the_original_ids_once_truant_is_back(truant, wrap, spooled):
    env = {"TRUANT_URL": truant.url, "TRUANT_KEY": truant.run("key", "create", "jobs").stdout}
    assert wrap("--task", "export", "sh", "-c", "echo oops; exit 3", env=env).returncode == 3
    original = json.loads(spooled()[0].read_bytes())
    truant.serve(timer=False)
    assert wrap("--flush", env=env).returncode == 0
    (run,) = truant.json("runs")
    (attempt,) = run["attempts"]
    assert (run["run_id"], run["state"]) == (original["run_id"], "failed")
    assert (attempt["exit_code"], attempt["output"]) == (3, "oops\n")
    assert spooled() == []


def test_a_job_killed_with_sigkill_is_a_failed_run(server, wrap):
    script = r"printf 'a\0b\377'; kill -9 $$"
    done = wrap("--task", "killed", "sh", "-c", script, env=server.job_env)
    assert (done.returncode, done.stdout) == (-signal.SIGKILL, b"a\0b\xff")
    (run,) = server.runs("killed")
    assert (run["state"], run["attempts"][0]["exit_code"]) == ("failed", 137)
    assert run["attempts"][0]["usage"]["cpu_seconds"] >= 0


def test_a_completion_record_outlives_a_killed_job(server, job_env):
    script = """
import os, truant_client
with truant_client.run("committing") as run:
    run.committed("s3://exports/march.csv")
    os.kill(os.getpid(), 9)
"""
    subprocess.run([sys.executable, "-c", script], env=job_env | server.job_env)
    (run,) = server.runs("committing")
    assert "s3://exports/march.csv" in str(run)
    assert run["attempts"][0]["finished_at"] is None


def test_a_schedule_that_truant_refuses_does_not_cost_the_run(server, wrap):
    done = wrap("--task", "typo", "--schedule", "61 * * * *", "true", env=server.job_env)
    assert done.returncode == 0
    assert b"typo is reported without its schedule" in done.stderr
    assert b"61" in done.stderr
    (run,) = server.runs("typo")
    assert run["state"] == "succeeded"
    assert run["attempts"][0]["started_at"]


def test_a_backfill_fills_its_dates_due_time(server, wrap):
    flags = ["--schedule", "30 2 * * *", "--timezone", "Asia/Tokyo", "--for", "2026-03-02"]
    assert wrap("--task", "backfill", *flags, "true", env=server.job_env).stderr == b""
    assert server.runs("backfill")[0]["scheduled_for"].startswith("2026-03-01T17:30")


def test_a_refused_detail_costs_no_other(server, job_env):
    script = """
import truant_client
with truant_client.run("wordy", meta={n: "x" * 9000 for n in range(10)}):
    raise ValueError("the cause")
"""
    subprocess.run([sys.executable, "-c", script], env=job_env | server.job_env)
    (run,) = server.runs("wordy")
    assert run["attempts"][0]["error"] == "ValueError: the cause"
