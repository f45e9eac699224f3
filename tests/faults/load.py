"""Jobs and a person who keep a site busy, and the audit of what it acknowledged to them."""

import threading
from collections import Counter
from contextlib import suppress

import requests

from tests.support.processes import wait_until

_MOST_STEPS = 6000
_PAUSE = 0.15


class Load:
    """One task that is always on time, new tasks that fail, and comments on their issues."""

    def __init__(self, site):
        self.site = site
        self.runs, self.notes, self.answers = set(), set(), Counter()
        self._stopping = threading.Event()
        steps = (self._run_on_time, self._fail, self._comment)
        self._threads = [threading.Thread(target=self._repeat, args=[step]) for step in steps]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *error):
        self._stopping.set()
        for thread in self._threads:
            thread.join()

    def _repeat(self, step):
        for number in range(_MOST_STEPS):
            with suppress(requests.RequestException):
                step(number)
            if self._stopping.wait(_PAUSE):
                return

    def _accepted(self, answer):
        self.answers[answer.status_code] += 1
        return answer.ok

    def _run_on_time(self, number):
        answer = self.site.report("steady", "started", "succeeded", run_id=str(number), every=1)
        if self._accepted(answer):
            self.runs.add(("steady", str(number)))

    def _fail(self, number):
        if self._accepted(self.site.report(f"job-{number}", "started", "failed")):
            self.runs.add((f"job-{number}", "1"))

    def _comment(self, number):
        if self._accepted(self.site.api("issues/1/comment", {"note": f"note {number}"})):
            self.notes.add(f"note {number}")

    def wait_until_busy(self):
        wait_until(lambda: self.notes and self.site.messages)

    def audit(self):
        """Call it while the load runs: a steady task that stops is rightly missed."""
        site = self.site
        site.assert_alerts("afterwards")
        runs, notes = self.runs.copy(), self.notes.copy()
        failed = {task for task, _ in runs} - {"steady"}
        assert failed and notes
        stored = "SELECT name, run_id FROM runs_attempt JOIN catalog_task t ON t.id = task_id"
        assert runs <= set(site.sql(stored))
        wait_until(lambda: failed <= site.announcements().keys())
        assert {len(ids) for ids in site.announcements().values()} == {1}

        issues = site.issues()
        assert {(kind, status) for _, kind, status in issues} == {("failing", "open")}
        assert failed <= {task for task, _, _ in issues}
        assert len(set(issues)) == len(issues)
        changes = site.sql(
            "SELECT count(h.id) FROM issues_issue i LEFT JOIN issues_historyentry h "
            "ON h.issue_id = i.id AND h.action != 'commented' GROUP BY i.id"
        )
        assert set(changes) == {(1,)}
        comments = site.sql("SELECT note FROM issues_historyentry WHERE action = 'commented'")
        assert notes <= {note for (note,) in comments}
        assert len(set(comments)) == len(comments)
        # The API says 404 until the first issue exists.
        assert self.answers.keys() <= {200, 404, 503}, self.answers
        repeats = len(site.messages) - len({message["id"] for message in site.messages})
        print(f"{len(runs)} runs, {len(failed)} issues, {len(notes)} notes, {repeats} repeats")
