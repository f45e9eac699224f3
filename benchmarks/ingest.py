"""Single events, committed and acknowledged, beside a plain Django view that inserts one row."""

import re
import statistics
import subprocess
import tempfile
from pathlib import Path

from benchmarks.fleet import seed
from benchmarks.report import Row
from tests.support.instance import Instance
from tests.support.processes import accepts, require

TASKS = 1000
SECONDS = 4
ROUNDS = 3
EVENTS = """
local n, prefix = 0, tostring(os.time())
request = function()
    n = n + 1
    local body = '{"run_id": "%%s-%%d", "pipeline": "task-%%d", "state": "succeeded"}'
    return wrk.format("POST", nil, nil, body:format(prefix, n, n %% %d))
end
"""


def load(url: str, script: Path) -> tuple[int, float]:
    """How many requests were answered, and how many a second."""
    command = [require("wrk"), "-t1", "-c32", f"-d{SECONDS}s", "--timeout=30s", "-s", script, url]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "Non-2xx" not in output, output
    answered, rate = re.findall(r"(\d+) requests in.*Requests/sec:\s+([\d.]+)", output, re.S)[0]
    return int(answered), float(rate)


def run() -> list[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (script := folder / "events.lua").write_text(EVENTS % TASKS)
        truant, plain = Instance(folder / "truant"), Instance(folder / "plain")
        try:
            key = truant.run("key", "create", "service-0").stdout.strip()
            seed(truant, TASKS, 0, services=1)
            truant.serve()
            options = ["--preload", "--workers=2", f"--bind=127.0.0.1:{plain.port}"]
            root = str(Path(__file__).parent.parent)
            server = plain.start("gunicorn", *options, "benchmarks.plain_view", PYTHONPATH=root)
            server.wait_until(lambda: accepts(plain.port))
            urls = (f"{truant.url}/events/{key}", f"{plain.url}/insert")
            rounds = [[load(url, script) for url in urls] for _ in range(ROUNDS)]
            stored = truant.python(
                "from runs.models import Attempt; print(Attempt.objects.count())"
            )
            assert int(stored) >= sum(ours[0] for ours, _ in rounds), "an answered event is missing"
        finally:
            truant.close()
            plain.close()
    ours, theirs = (
        statistics.median(rate for _, rate in side) for side in zip(*rounds, strict=True)
    )
    against = "A Django view that inserts a row, under gunicorn"
    return [Row("Single events, with the scan running", ours, against, theirs, "/s", at_least=2)]
