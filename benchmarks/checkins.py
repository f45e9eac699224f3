"""Sentry check-ins, by envelope and by plain URL, beside single events of Truant's own."""

import json
import tempfile
import uuid
from pathlib import Path

import brotli

from benchmarks.harness.fleet import seed
from benchmarks.harness.report import Row
from benchmarks.ingest import EVENTS, ROUNDS, TASKS, check_stored, load, median_rate
from tests.support.instance import Instance

# wrk cannot compress, so it replays these. There are more than one round has time to send.
_PREPARED = 80_000
_ENVELOPE_PATH = "/api/1/envelope/"
_ENVELOPES = """
local file, headers = io.open("%s", "rb"), {["Content-Encoding"] = "br"}
headers["X-Sentry-Auth"] = "Sentry sentry_key=%s, sentry_version=7"
request = function()
    return wrk.format("POST", nil, headers, file:read(tonumber(file:read("*l"))))
end
"""
_PLAIN = """
local n, prefix = 0, os.time()
request = function()
    n = n + 1
    local path = "/api/1/cron/task-%%d/%s/?status=ok&check_in_id=%%016x%%016x"
    return wrk.format("GET", path:format(n %% %d, prefix, n))
end
"""


def _envelope(n: int) -> bytes:
    """A finish as the Python SDK sends it: compressed, and with the whole config."""
    event_id, trace = uuid.uuid4().hex, {"trace_id": uuid.uuid4().hex, "environment": "production"}
    schedule = {"type": "crontab", "value": f"{n % TASKS % 60} * * * *"}
    check_in = {
        "type": "check_in",
        "event_id": event_id,
        "monitor_slug": f"task-{n % TASKS}",
        "check_in_id": uuid.uuid4().hex,
        "status": "ok",
        "duration": 1.5,
        "environment": "production",
        "monitor_config": {"schedule": schedule, "checkin_margin": 5, "max_runtime": 30},
        "contexts": {"trace": trace},
        "server_name": "worker",
        "sdk": {"name": "sentry.python", "integrations": ["argv", "atexit", "logging", "stdlib"]},
    }
    payload = json.dumps(check_in)
    headers = ({"event_id": event_id, "trace": trace}, {"type": "check_in", "length": len(payload)})
    return brotli.compress("\n".join([*map(json.dumps, headers), payload]).encode(), quality=4)


def run() -> list[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        truant, bodies = Instance(folder / "truant"), folder / "envelopes"
        try:
            truant.run("migrate")
            key = truant.run("key", "create", "service-0").stdout.strip()
            seed(truant, TASKS, 0, services=1)
            truant.serve()
            scripts = {
                f"/events/{key}": EVENTS % TASKS,
                _ENVELOPE_PATH: _ENVELOPES % (bodies, key),
                "/": _PLAIN % (key, TASKS),
            }
            rounds, unsent, script = [], [], folder / "load.lua"
            for _ in range(ROUNDS):
                unsent += map(_envelope, range(_PREPARED - len(unsent)))
                bodies.write_bytes(b"".join(b"%d\n%s" % (len(body), body) for body in unsent))
                for path, text in scripts.items():
                    script.write_text(text)
                    rounds.append(load(truant.url + path, script))
                    if path == _ENVELOPE_PATH:
                        # With a margin for those that were sent but not yet answered.
                        del unsent[: rounds[-1].answered + 100]
            check_stored(truant, rounds)
        finally:
            truant.close()
    native, envelopes, plain = (
        median_rate(rounds[side :: len(scripts)]) for side in range(len(scripts))
    )
    return [
        Row(work, rate, "Single events", native, "/s", at_least=0.5)
        for work, rate in [
            ("Check-ins by envelope, with brotli and a config", envelopes),
            ("Check-ins by plain URL", plain),
        ]
    ]
