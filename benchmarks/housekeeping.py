"""Exporting and cleaning up a million runs: memory beside a tenth as many, and ingest meanwhile.

HOUSEKEEPING_RUNS sets another size.
"""

import os
import re
import threading
from pathlib import Path
from typing import NamedTuple

import requests

from benchmarks.harness.fleet import seeded
from benchmarks.harness.report import Row
from benchmarks.ingest import EVENTS, TASKS, load
from tests.support.instance import Instance
from tests.support.processes import Process

RUNS = int(os.environ.get("HOUSEKEEPING_RUNS", 1_000_000))
_CLEAN_UP = """
from truant.catalog.models import Defaults
from scanner.jobs import JOBS, run_job
Defaults(thresholds={"keep_successful": 3600}).save()
print("began", flush=True)
print("removed", run_job(JOBS["cleanup"], wait=True), open("/proc/self/status").read())
"""


class Figures(NamedTuple):
    export_memory: float
    cleanup_memory: float
    rates: dict[str, float]
    """Events a second, by what else was going on."""


def run() -> list[Row]:
    small, large = _measure(RUNS // 10, with_load=False), _measure(RUNS, with_load=True)
    runs, tenth = f"{RUNS:,} runs", f"{RUNS // 10:,} runs"
    alone = large.rates.pop("nothing")
    return [
        Row(
            f"Peak memory, exporting {runs}",
            large.export_memory,
            tenth,
            small.export_memory,
            "MiB",
            at_most=1.25,
        ),
        Row(
            f"Peak memory, cleaning up {runs}",
            large.cleanup_memory,
            tenth,
            small.cleanup_memory,
            "MiB",
            at_most=1.25,
        ),
        *(
            Row(
                f"Single events during {work}", rate, "With nothing else", alone, "/s", at_least=0.5
            )
            for work, rate in large.rates.items()
        ),
    ]


def _measure(runs: int, with_load: bool) -> Figures:
    with seeded(TASKS, runs, services=1) as truant:
        (script := truant.folder / "events.lua").write_text(EVENTS % TASKS)
        url = f"{truant.url}/events/{truant.run('key', 'create', 'service-0').stdout.strip()}"
        server, rates = truant.serve(timer=False), {}
        assert sum(1 for _ in _export(truant).iter_lines(1 << 16)) > runs
        export_memory = _peak(Path(f"/proc/{server.popen.pid}/status").read_text())
        if with_load:
            rates["nothing"] = load(url, script)[1]
            rates["the export"] = _rate_during_export(truant, url, script)
        cleanup = _start_cleanup(truant)
        if with_load:
            rates["the cleanup"] = load(url, script)[1]
            assert "removed" not in cleanup.output, "the cleanup ended before the load did"
        assert cleanup.popen.wait() == 0, cleanup.output
        assert int(re.findall(r"removed (\d+)", cleanup.output)[0]) > runs * 0.7
        return Figures(export_memory, _peak(cleanup.output), rates)


def _export(truant: Instance) -> requests.Response:
    return truant.sign_in().get(f"{truant.url}/runs/export.csv", stream=True)


def _rate_during_export(truant: Instance, url: str, script: Path) -> float:
    download, enough = _export(truant), threading.Event()
    reader = threading.Thread(
        target=lambda: any(enough.is_set() for _ in download.iter_content(1 << 16))
    )
    reader.start()
    rate = load(url, script)[1]
    assert reader.is_alive(), "the export ended before the load did"
    enough.set()
    reader.join()
    download.close()
    return rate


def _start_cleanup(truant: Instance) -> Process:
    cleanup = truant.start("truant", "shell", "--no-imports", "-c", _CLEAN_UP)
    cleanup.wait_until(lambda: "began" in cleanup.output)
    return cleanup


def _peak(status: str) -> float:
    return int(re.findall(r"VmHWM:\s+(\d+) kB", status)[0]) / 1024
