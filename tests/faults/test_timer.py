"""The server's timer, when its children fail or freeze."""

import fcntl
import re
from datetime import datetime
from itertools import pairwise

import pytest
from django.utils import timezone

from scanner.jobs import due_jobs
from tests.support.processes import wait_until


def in_each_scan_child(site, tmp_path, code):
    hook = f"import os, sys\nif sys.orig_argv[4:6] == ['tick', 'scan']:\n    {code}\n"
    (tmp_path / "sitecustomize.py").write_text(hook)
    site.truant.env["PYTHONPATH"] = str(tmp_path)


def test_a_child_that_always_fails_is_started_ever_more_slowly(truant, make_site, tmp_path):
    site = make_site(truant)
    in_each_scan_child(site, tmp_path, "os.path.exists('mended') or os._exit(3)")
    site.start()

    def failures():
        return re.findall(r"^(.*) ERROR The scan job ended with status 3", site.log, re.M)

    wait_until(lambda: len(failures()) >= 3)
    assert "the scan is overdue" in site.problems()
    (truant.folder / "mended").touch()
    gaps = [b - a for a, b in pairwise(map(datetime.fromisoformat, failures()))]
    assert all(gap.total_seconds() >= 2**number for number, gap in enumerate(gaps))
    site.assert_alerts("afterwards")


def test_a_child_that_is_stopped_is_continued(truant, make_site, tmp_path):
    site = make_site(truant)
    in_each_scan_child(site, tmp_path, "import signal; signal.raise_signal(signal.SIGSTOP)")
    site.start()
    site.assert_alerts("job")


@pytest.mark.django_db
def test_a_fault_in_one_job_keeps_no_other_from_starting(monkeypatch):
    monkeypatch.setattr("notifications.jobs.digest_is_due", lambda now: 1 / 0)
    assert "scan" in [job.name for job in due_jobs(timezone.now())]


def test_a_process_that_never_leaves_the_turnstile_does_not_stop_sqlite_writers(make_truant):
    truant = make_truant("sqlite")
    with (truant.folder / "data" / "truant.sqlite3-turn").open("w") as turnstile:
        fcntl.flock(turnstile, fcntl.LOCK_EX)
        truant.run("key", "create", "shop")
    assert len(truant.json("key", "list")) == 1
