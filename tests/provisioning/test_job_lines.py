"""The lines that the dashboard offers, run by a shell and by Debian's cron."""

import html
import re
import subprocess
from functools import partial

import pytest

from provisioning.job_lines import crontab_times
from tests.support.cron import running_cron
from tests.support.instance import BIN
from truant.catalog.models import Task

NAME = '--it\'s 100% "odd" \\\\ \\% $(id) `x` ~ é'
COMMAND = """printf '%s\\n' "it's" '50% \\\\ \\%' >> "$HOME/out" && exit 3 # no more"""


@pytest.mark.parametrize(
    ("columns", "times"),
    [
        ({"schedule": "*/5 1-4,7 * JAN mon-fri"}, "*/5 1-4,7 * JAN mon-fri"),
        ({"schedule": "@daily"}, "@daily"),
        ({"every": 900.0}, "*/15 * * * *"),
        ({"every": 21_600.0}, "0 */6 * * *"),
        ({"every": 420.0}, ""),
        ({"schedule": "0 9 1-7 * 0", "dialect": "celery"}, ""),
        *(
            ({"schedule": schedule}, "")
            for schedule in ("", "0 0 L * *", "5/15 * * * *", "0 0 * * FRI-SUN", "Mon..Fri 02:00")
        ),
        ({"schedule": "0 22 * * 1-5 America/Chicago"}, ""),
    ],
)
def test_a_line_has_times_only_if_cron_reads_them_as_truant_does(columns, times):
    assert crontab_times(Task(**columns)) == times


def test_the_lines_report_for_their_task_from_a_shell_and_from_cron(truant, tmp_path):
    truant.create_admin()
    truant.serve(timer=False, SITE_URL="")
    session = truant.sign_in()

    def post(url, **typed):
        return session.post(url, typed | {"csrfmiddlewaretoken": session.cookies["csrftoken"]})

    added = post(f"{truant.url}/tasks/new/", name=NAME, environment="e 1%", schedule="0 3 * * *")
    page = post(added.url, command=COMMAND, create="key").text
    lines = {id: html.unescape(text) for id, text in re.findall(r'<pre id="(.*?)".*?>(.*?)<', page)}
    jobs = [lines["curl-line"], lines["client-line"]]
    home = tmp_path / "home"
    (home / ".local/bin").mkdir(parents=True)
    (home / ".local/bin/truant-run").symlink_to(BIN / "truant-run")
    for line in (lines["ping-line"], *(job.removeprefix("0 3 * * * ") for job in jobs)):
        subprocess.run(["sh", "-c", line], env={"PATH": "/usr/bin:/bin", "HOME": str(home)})

    def ended(count):
        runs = [run for run in truant.json("runs") if run["state"] != "running"]
        return runs if len(runs) == count else None

    # One at a time: curl's ending has no run id, so it could be taken for the other job's.
    for count, job in enumerate(jobs, start=4):
        with running_cron(tmp_path, f'MAILTO=""\n{job}\n') as daemon:
            runs = daemon.wait_until(partial(ended, count))
    assert {(run["task"], run["environment"]) for run in runs} == {(NAME, "e 1%")}
    assert sorted(run["state"] for run in runs) == [*["failed"] * 4, "succeeded"]
    assert (home / "out").read_text() == "it's\n50% \\\\ \\%\n" * 4
