"""A listener that records what the client sends and answers as a test tells it to."""

import json
import socket

from tests.support.instance import BIN
from tests.support.listener import Listener

KEY = "0123456789abcdef0123456789abcdef"
RUNNER = str(BIN / "truant-run")


class Receiver(Listener):
    def __init__(self, tls=None):
        self.requests = []
        self.events = []
        # Given a request's events, returns a status and a body to refuse them with, or None.
        self.objection = lambda events: None
        super().__init__(self._answer)
        self._server.socket.listen(128)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
            self.url = self.url.replace("http:", "https:")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def states(self):
        return [event["state"] for event in self.events]

    def _answer(self, request):
        self.requests.append((request.path, request.body))
        events = json.loads(request.body)
        events = events if isinstance(events, list) else [events]
        status, answer = self.objection(events) or (200, {})
        if status == 200:
            self.events.extend(events)
        return status, {}, (answer if isinstance(answer, str) else json.dumps(answer)).encode()


def unused_socket():
    """A port of our own that refuses connections, or leaves them unanswered once it listens."""
    reserved = socket.socket()
    reserved.bind(("127.0.0.1", 0))
    return reserved, f"http://127.0.0.1:{reserved.getsockname()[1]}"
