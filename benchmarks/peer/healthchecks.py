"""Drives a running Healthchecks as its users do: by its API, its ping URLs and one form."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any
from urllib.parse import urljoin, urlsplit

import requests

from benchmarks.harness.latency import Probe
from benchmarks.harness.ping_load import ping
from benchmarks.harness.webhook import BODY_TEMPLATE

NAME = "Healthchecks"
_SHORTEST_GRACE = 60
_MONTH = 30 * 86_400


class Healthchecks:
    """A `latency.Monitor`."""

    countdown: float = _SHORTEST_GRACE

    def __init__(self, project_url: str, api_key: str, session_id: str, pids: list[int]) -> None:
        self.project_url, self.pids = project_url, pids
        self.api_url = urljoin(project_url, "/api/v3/")
        # Not a `requests.Session`: uwsgi closes each connection without saying so, which would
        # fail the next request on it.
        self.request = partial(
            requests.request,
            headers={"X-Api-Key": api_key},
            cookies={"sessionid": session_id},
            allow_redirects=False,
            timeout=60,
        )
        self._probes: dict[str, dict[str, Any]] = {}

    def _api(self, method: str, path: str, **options: Any) -> dict[str, Any]:
        answer = self.request(method, self.api_url + path, **options)
        answer.raise_for_status()
        return answer.json()

    def _checks(self, **filters: str) -> list[dict[str, Any]]:
        return self._api("GET", "checks/", params=filters)["checks"]

    def _ping_url(self, check: dict[str, Any]) -> str:
        """On the address that we were given, whatever the peer's settings call it."""
        return urljoin(self.project_url, urlsplit(check["ping_url"]).path)

    def grow_fleet(self, size: int) -> None:
        """Make sure of the checks `task-N`, counted from 0."""
        assert not self._checks(slug=f"task-{size}"), f"the project has more than {size} checks"
        if self._checks(slug=f"task-{size - 1}"):
            return
        for number in range(size):
            name, tag = f"task-{number}", f"hundred-{number // 100:04}"
            check = {"name": name, "slug": name, "tags": tag, "timeout": _MONTH, "channels": "*"}
            self._api("POST", "checks/", json=check | {"unique": ["slug"]})

    def _first(self, count: int) -> list[dict[str, Any]]:
        # A hundred at a time: one large answer would swell the memory of the peer's worker.
        tags = (f"hundred-{hundred:04}" for hundred in range((count + 99) // 100))
        checks = {check["name"]: check for tag in tags for check in self._checks(tag=tag)}
        return [checks[f"task-{number}"] for number in range(count)]

    def ping_urls(self, count: int) -> list[str]:
        """Those of the fleet's first checks."""
        return [self._ping_url(check) for check in self._first(count)]

    def pings_stored(self, count: int) -> int:
        """By the fleet's first checks."""
        return sum(check["n_pings"] for check in self._first(count))

    def send_alerts_to(self, webhook_url: str) -> None:
        """Recoveries are not sent. The API cannot change an integration, so this uses its form."""
        (channel,) = self._api("GET", "channels/")["channels"]
        url = urljoin(self.project_url, f"/integrations/{channel['id']}/edit/")
        token = self.request("GET", url).cookies["csrftoken"]
        cookies = self.request.keywords["cookies"] | {"csrftoken": token}
        form = {
            "csrfmiddlewaretoken": token,
            "name": channel["name"],
            "method_down": "POST",
            "url_down": webhook_url,
            "body_down": BODY_TEMPLATE % "$NAME_JSON",
            "method_up": "POST",
        }
        saved = self.request("POST", url, data=form, cookies=cookies)
        assert saved.status_code == 302, f"the webhook's form answered {saved.status_code}"

    @contextmanager
    def watching(self, probes: Sequence[Probe], webhook_url: str) -> Iterator[None]:
        """Healthchecks never gathers alerts, so one integration serves every probe."""
        self.send_alerts_to(webhook_url)
        try:
            for probe in probes:
                check = {"name": probe.name, "grace": _SHORTEST_GRACE, "channels": "*"}
                self._probes[probe.name] = self._api("POST", "checks/", json=check)
            yield
        finally:
            while self._probes:
                self._api("DELETE", f"checks/{self._probes.popitem()[1]['uuid']}")

    def report_failure(self, task: str) -> None:
        ping(f"{self._ping_url(self._probes[task])}/fail")

    def start_countdown(self, task: str) -> None:
        """A run starts and never ends. This is the shortest deadline that Healthchecks allows."""
        ping(f"{self._ping_url(self._probes[task])}/start")
