"""A real webhook receiver, which notes when it was told of each task."""

import json
import time
from collections.abc import Collection
from http.server import BaseHTTPRequestHandler

from tests.support.listener import Listener
from tests.support.processes import wait_until

# Makes another monitor's webhook name its task where Truant's does.
BODY_TEMPLATE = '{"events": [{"issue": {"task": %s}}]}'


class Webhook:
    def __init__(self) -> None:
        self.messages = 0
        self._told: list[tuple[str, float]] = []
        self._listener = Listener(self._answer)
        self.url = self._listener.url

    def _answer(self, request: BaseHTTPRequestHandler) -> tuple[int, dict[str, str], bytes]:
        arrived = time.time()
        events = json.loads(request.body)["events"]
        self._told.extend([(event["issue"]["task"], arrived) for event in events])
        self.messages += 1
        return 200, {}, b""

    def arrivals(self, tasks: Collection[str]) -> dict[str, float]:
        """Wait to hear of these tasks, once each and of no other. Gives the Unix time of each."""
        wait_until(lambda: len(self._told) >= len(tasks), timeout=300)
        time.sleep(1)  # A repeat, or news of another task, would follow soon.
        told = [task for task, _ in self._told]
        assert sorted(told, key=str) == sorted(tasks), (len(told), set(told) ^ set(tasks))
        return dict(self._told)

    def close(self) -> None:
        self._listener.stop()
