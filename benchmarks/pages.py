"""Every page and API list at 10,000 tasks and 2 million runs, against 100 tasks and 20,000."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import requests

from benchmarks.fleet import HANG, seeded
from benchmarks.report import Row, alternate
from tests.support.instance import Instance

RUNS_EACH = 200
PATHS = [
    *("/", "/?status=all", "/?service=service-1", "/?q=task", "/issues/1/", "/issues/1/allow/"),
    *("/tasks/", "/tasks/?health=ok", "/tasks/?q=task", "/tasks/1/", "/digest/", "/start/"),
    *("/runs/", "/runs/?outcome=failed", "/runs/1/", "/costs/"),
    *("/api/v1/issues?limit=25", "/api/v1/tasks", "/api/v1/runs"),
]
# Three tasks in ten get an issue, so that the small fleet fills a page of the inbox too.
_TOO_SHORT = "".join(f'[[overrides]]\ntask = "*{n}"\nmin_duration = "1m"\n' for n in (1, 2, 3))


@contextmanager
def served_fleet(tasks: int) -> Iterator[tuple[Instance, requests.Session]]:
    """A server with no timer beside it, and a session that is signed in to it."""
    with seeded(tasks, tasks * RUNS_EACH) as truant:
        truant.python(HANG)
        truant.run("scan")
        truant.apply(_TOO_SHORT)
        truant.run("scan")
        token = truant.run("token", "create", "admin").stdout.strip()
        truant.serve(timer=False)
        with truant.sign_in() as session:
            session.headers["Authorization"] = f"Bearer {token}"
            # Costs are summed in the background. Until then their page is only a notice.
            truant.server.wait_until(lambda: "<table" in session.get(f"{truant.url}/costs/").text)
            yield truant, session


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
