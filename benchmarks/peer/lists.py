"""Reading 10,000 tasks, on the page that lists them and through the API."""

import requests

from benchmarks.harness.report import Row, alternate
from benchmarks.pages import served_fleet
from benchmarks.peer.healthchecks import NAME, Healthchecks

FLEET = 10_000


def _check_page(answer: requests.Response) -> None:
    assert answer.status_code == 200 and b"task-" in answer.content, answer.status_code


def _check_all_read(answer: requests.Response, key: str) -> None:
    assert len(answer.json()[key]) == FLEET


def compare(peer: Healthchecks) -> list[Row]:
    peer.grow_fleet(FLEET)
    with served_fleet(FLEET) as (truant, session):
        page, their_page = alternate(
            lambda: _check_page(session.get(f"{truant.url}/tasks/")),
            lambda: _check_page(peer.request("GET", peer.project_url)),
        )
        every_task = f"{truant.url}/api/v1/tasks?limit={FLEET}"
        read, their_read = alternate(
            lambda: _check_all_read(session.get(every_task), "items"),
            lambda: _check_all_read(peer.request("GET", f"{peer.api_url}checks/"), "checks"),
        )
    return [
        Row(f"Task list at {FLEET:,} tasks", page, NAME, their_page, at_most=1 / 50),
        Row(f"All {FLEET:,} tasks through the API", read, NAME, their_read, at_most=1 / 2),
    ]
