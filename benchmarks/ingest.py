"""Single events, committed and acknowledged, beside a plain Django view that inserts one row."""

import json
import re
import statistics
import subprocess
import tempfile
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness.fleet import seed
from benchmarks.harness.report import QUICK, Row
from tests.support.instance import Instance
from tests.support.processes import accepts, require

TASKS = 1000
SECONDS = 1 if QUICK else 4
ROUNDS = 1 if QUICK else 3
EVENTS = """
local n, prefix = 0, tostring(os.time())
request = function()
    n = n + 1
    local body = '{"run_id": "%%s-%%d", "pipeline": "task-%%d", "state": "succeeded"}'
    return wrk.format("POST", nil, nil, body:format(prefix, n, n %% %d))
end
"""


class Load(NamedTuple):
    answered: int
    rate: float
    p99: float
    slowest: float
    """Both in milliseconds."""


def load(url: str, script: Path, seconds: int = SECONDS) -> Load:
    options = ["-t1", "-c32", f"-d{seconds}s", "--timeout=30s", "--latency"]
    command = [require("wrk"), *options, "-s", script, url]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "Non-2xx" not in output, output
    answered, rate = re.findall(r"(\d+) requests in.*Requests/sec:\s+([\d.]+)", output, re.S)[0]
    p99, slowest = (
        float(number) * {"us": 0.001, "ms": 1, "s": 1000}[unit]
        for before in (r" 99% +", r"Latency +\S+ +\S+ +")
        for number, unit in re.findall(before + r"([\d.]+)(us|ms|s)\b", output)
    )
    return Load(int(answered), float(rate), p99, slowest)


def median_rate(loads: Iterable[Load]) -> float:
    return statistics.median(one.rate for one in loads)


def check_stored(truant: Instance, loads: Iterable[Load]) -> None:
    stored = truant.python("from truant.runs.models import Attempt; print(Attempt.objects.count())")
    assert int(stored) >= sum(one.answered for one in loads), "an answered report is missing"


def _wait_during_a_big_pass() -> Row:
    with tempfile.TemporaryDirectory() as folder, closing(Instance(folder)) as truant:
        (script := Path(folder) / "events.lua").write_text(EVENTS % TASKS)
        truant.run("migrate")
        key = truant.run("key", "create", "other").stdout.strip()
        seed(truant, 10_000, 20_000)
        truant.serve(timer=False)
        truant.apply('[[overrides]]\ntask = "*"\nmin_duration = "1m"')
        scan = truant.start("truant", "scan", "--json")
        loads = []
        while scan.popen.poll() is None:
            loads.append(load(f"{truant.url}/events/{key}", script))
        assert json.loads(scan.output)["opened"] == 10_000
    slowest = max(one.slowest for one in loads)
    return Row("Slowest report as a pass opens 10,000 issues", slowest, "One second", 1000, "ms", 1)


def run() -> list[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (script := folder / "events.lua").write_text(EVENTS % TASKS)
        truant, plain = Instance(folder / "truant"), Instance(folder / "plain")
        try:
            truant.run("migrate")
            key = truant.run("key", "create", "service-0").stdout.strip()
            seed(truant, TASKS, 0, services=1)
            truant.serve()
            options = ["--preload", "--workers=2", f"--bind=127.0.0.1:{plain.port}"]
            root = str(Path(__file__).parent.parent)
            server = plain.start(
                "gunicorn", *options, "benchmarks.harness.plain_view", PYTHONPATH=root
            )
            server.wait_until(lambda: accepts(plain.port))
            urls = (f"{truant.url}/events/{key}", f"{plain.url}/insert")
            rounds = [[load(url, script) for url in urls] for _ in range(ROUNDS)]
            check_stored(truant, (ours for ours, _ in rounds))
        finally:
            truant.close()
            plain.close()
    ours, theirs = map(median_rate, zip(*rounds, strict=True))
    against = "A Django view that inserts a row, under gunicorn"
    return [
        Row("Single events, with the scan running", ours, against, theirs, "/s", at_least=2),
        _wait_during_a_big_pass(),
    ]
