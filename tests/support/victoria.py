"""A real VictoriaMetrics, loaded with any history."""

import requests

from tests.support.processes import Process, free_port, require


class VictoriaMetrics:
    def __init__(self, folder, history):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        command = [
            require("victoria-metrics"),
            f"-httpListenAddr=127.0.0.1:{port}",
            f"-storageDataPath={folder}/data",
            "-retentionPeriod=100y",
        ]
        self.process = Process(command, folder / "log")
        try:
            self.process.wait_until(lambda: requests.get(f"{self.url}/health", timeout=5).ok)
            self._load(folder / "history.txt", history)
        except BaseException:
            self.stop()
            raise

    def _load(self, path, history):
        history.write(path)
        samples = [line.rpartition(" ") for line in path.read_text().splitlines()[:-1]]
        body = "".join(f"{sample} {at}000\n" for sample, _, at in samples).encode()
        requests.post(f"{self.url}/api/v1/import/prometheus", body, timeout=60).raise_for_status()

        def searchable():
            requests.get(f"{self.url}/internal/force_flush", timeout=60)
            everything = {"match[]": '{__name__!=""}'}
            export = requests.get(f"{self.url}/api/v1/export/csv?format=__value__", everything)
            return export.text.count("\n") >= sum(not s.endswith(" NaN") for s, _, _ in samples)

        self.process.wait_until(searchable)

    def stop(self):
        self.process.kill()
