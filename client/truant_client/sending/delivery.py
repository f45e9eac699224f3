"""Sends events in batches, and salvages what it can from a batch that Truant refuses."""

from __future__ import annotations

from truant_client.events import DECLARATION, encode
from truant_client.sending.clock import BootClock
from truant_client.sending.spool import Entry
from truant_client.sending.transport import Answer, post
from truant_client.settings import Settings
from truant_client.warning import warn

# Well inside Truant's limits, so that a batch also crosses a slow link before the timeout.
BATCH_EVENTS = 500
BATCH_BYTES = 512 * 1024
# Enough errors to single out a few events that Truant fails on, without hammering a sick server.
MAX_SERVER_ERRORS = 32
ESSENTIAL_FIELDS = (
    *("run_id", "task", "state", "attempt", "environment", "occurred_at", "final", "intended"),
    *("scheduled", "scheduler", "partition", "exit_code"),
)


class Delivery:
    """Sends the entries when made. Those accepted, or refused for good, leave the spool."""

    def __init__(self, settings: Settings, entries: list[Entry]) -> None:
        self.sent = 0
        self.dropped = 0
        self.failure: Answer | None = None
        self._settings = settings
        self._clock = BootClock()
        self._server_errors = 0
        batch: list[Entry] = []
        size = 0
        for entry in entries:
            if batch and (len(batch) == BATCH_EVENTS or size + len(entry.line) > BATCH_BYTES):
                self._send(batch)
                batch, size = [], 0
            batch.append(entry)
            size += len(entry.line)
        if batch:
            self._send(batch)

    def _send(self, batch: list[Entry]) -> None:
        if self.failure and (
            self.failure.status != 500 or self._server_errors >= MAX_SERVER_ERRORS
        ):
            return
        body = b",".join(self._with_sent_at(entry.line, entry) for entry in batch)
        answer = post(self._settings, "events", b"[%b]" % body)
        self._server_errors += answer.status == 500
        if len(batch) > 1 and (answer.refused or answer.status == 500):
            # Nothing of a refused batch is stored, so halve it until the bad event is found.
            self._send(batch[: len(batch) // 2])
            self._send(batch[len(batch) // 2 :])
            return
        if answer.refused:
            answer = self._resend_with_fewer_fields(batch[0], answer)
        if answer.accepted:
            self.sent += len(batch)
        elif answer.refused:
            self.dropped += 1
            warn(f"a report was refused and is dropped: {answer.reason}")
        else:
            self.failure = answer
            return
        for entry in batch:
            entry.remove()

    def _with_sent_at(self, line: bytes, entry: Entry) -> bytes:
        """Added at each sending, so that Truant can tell a wrong clock from a long wait."""
        return b'{"sent_at":%.6f,%b' % (self._clock.now_as_at(entry.clock_mark), line[1:])

    def _resend_with_fewer_fields(self, entry: Entry, answer: Answer) -> Answer:
        """Drop optional fields until Truant accepts the event, so that the run is not lost."""
        event = _decoded(entry.line)
        while answer.refused:
            optional = [name for name in event if name not in ESSENTIAL_FIELDS]
            named = [name for name in optional if name == _decoded(answer.body).get("field")]
            declared = [name for name in optional if name in DECLARATION]
            unwanted = declared if set(named) & set(declared) else named or declared or optional
            if not unwanted:
                break
            event = {name: value for name, value in event.items() if name not in unwanted}
            body = self._with_sent_at(encode(event).encode(), entry)
            refusal, answer = answer, post(self._settings, "events", body)
            if answer.accepted:
                what = "its schedule" if unwanted is declared else "some of its details"
                warn(f"{event.get('task')} is reported without {what}: {refusal.reason}")
        return answer


def _decoded(text: str | bytes) -> dict[str, object]:
    import json

    try:
        return dict(json.loads(text))
    except (ValueError, TypeError):
        return {}
