"""A real Prometheus, backfilled with any history or scraping live."""

import json
import subprocess
from collections import defaultdict

import requests

from tests.support.processes import Process, free_port, require


def series_name(name, labels):
    pairs = (f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in labels.items())
    return f"{name}{{{','.join(pairs)}}}"


class History:
    """Samples to backfill."""

    def __init__(self):
        self._series = defaultdict(list)

    def add(self, name, labels, samples):
        """`samples` are pairs of a time and a value; a value of None is left out."""
        self._series[series_name(name, labels)] += [s for s in samples if s[1] is not None]

    def write(self, path):
        with path.open("w") as file:
            for name, samples in sorted(self._series.items()):
                file.writelines(f"{name} {value} {at}\n" for at, value in sorted(samples))
            file.write("# EOF\n")


class Prometheus:
    def __init__(self, folder, history=None, scrape=(), interval="1s", flags=()):
        """`scrape` lists the ports of live targets."""
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._flags = folder, flags
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        targets = [{"targets": [f"127.0.0.1:{port}" for port in scrape]}]
        job = {"job_name": "app", "honor_labels": True, "static_configs": targets}
        config = {"global": {"scrape_interval": interval}, "scrape_configs": [job]}
        (folder / "prometheus.yml").write_text(json.dumps(config))
        if history:
            history.write(folder / "history.txt")
            backfill = ["tsdb", "create-blocks-from", "--max-block-duration=2000h", "openmetrics"]
            command = [require("promtool"), *backfill, "history.txt", "data"]
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
        self.start()

    def start(self):
        command = [
            require("prometheus"),
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            "--storage.tsdb.retention.time=100y",
            f"--web.listen-address=127.0.0.1:{self.port}",
            *self._flags,
        ]
        self.process = Process(command, self._folder / "log", cwd=self._folder)
        # Any answer but 503 means ready, even a demand for a password or for TLS.
        ready = f"{self.url}/-/ready"
        self.process.wait_until(lambda: requests.get(ready, timeout=5).status_code != 503)

    def stop(self):
        self.process.kill()

    def query(self, expression):
        answer = requests.get(f"{self.url}/api/v1/query", {"query": expression}, timeout=30)
        return answer.json()["data"]["result"]
