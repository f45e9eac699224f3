"""Every page and API list at 10,000 tasks and 2 million runs, against 100 tasks and 20,000."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import requests

from benchmarks.fleet import seed
from benchmarks.report import Row, alternate
from tests.support.instance import PASSWORD, Instance

RUNS_EACH = 200
PATHS = [
    *("/", "/?status=all", "/?service=service-1", "/?q=task", "/issues/1/", "/issues/1/allow/"),
    *("/tasks/", "/tasks/?health=ok", "/tasks/?q=task", "/tasks/1/", "/digest/", "/start/"),
    *("/runs/", "/runs/?outcome=failed", "/runs/1/", "/costs/"),
    *("/api/v1/issues?limit=25", "/api/v1/tasks", "/api/v1/runs"),
]
# Three tasks in ten get an issue, so that the small fleet fills a page of the inbox too.
_TOO_SHORT = "".join(f'[[overrides]]\ntask = "*{n}"\nmin_duration = "1m"\n' for n in (1, 2, 3))
_HANG = """
import time
from runs.models import Attempt
began = time.time() - 7200
Attempt.objects.create(task_id=1, service_id=1, run_id="hung", first_at=began, started_at=began)
"""


@contextmanager
def served_fleet(tasks: int) -> Iterator[tuple[Instance, requests.Session]]:
    """A server with no timer beside it, and a session that is signed in to it."""
    with tempfile.TemporaryDirectory() as folder, requests.Session() as session:
        truant = Instance(folder, TRUANT_SCAN_INTERVAL="3600")
        try:
            truant.run("migrate")
            truant.create_admin()
            seed(truant, tasks, tasks * RUNS_EACH)
            truant.python(_HANG)
            truant.run("scan")
            truant.apply(_TOO_SHORT)
            truant.run("scan")
            truant.serve(timer=False)
            _sign_in(truant, session)
            # Costs are summed in the background. Until then their page is only a notice.
            truant.server.wait_until(lambda: "<table" in session.get(f"{truant.url}/costs/").text)
            yield truant, session
        finally:
            truant.close()


def _sign_in(truant: Instance, session: requests.Session) -> None:
    url = f"{truant.url}/accounts/login/"
    [csrf] = re.findall(r'csrfmiddlewaretoken" value="(\w+)', session.get(url).text)
    session.post(url, {"username": "admin", "password": PASSWORD, "csrfmiddlewaretoken": csrf})
    token = truant.run("token", "create", "admin").stdout.strip()
    session.headers["Authorization"] = f"Bearer {token}"


def _get(truant: Instance, session: requests.Session, path: str) -> None:
    status = session.get(truant.url + path, allow_redirects=False).status_code
    if status != 200:
        raise RuntimeError(f"{path} answered {status}")


def run() -> list[Row]:
    rows = []
    with served_fleet(10_000) as large, served_fleet(100) as small:
        for path in PATHS:
            at_large, at_small = alternate(
                partial(_get, *large, path), partial(_get, *small, path), rounds=15
            )
            rows.append(Row(f"`{path}`, 10,000 tasks", at_large, "100 tasks", at_small, at_most=2))
    return rows
