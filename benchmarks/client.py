"""What `truant-run` adds to a command while it reports to a real Truant."""

import os
import ssl
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.harness.report import QUICK, Row, alternate
from tests.support.instance import BIN, Instance
from tests.support.tls import TlsFront, self_signed

ROUNDS = 5 if QUICK else 100
SLOW_ROUNDS = 3 if QUICK else 30


def run() -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        truant = Instance(folder)
        try:
            truant.run("migrate")
            key = truant.run("key", "create", "jobs").stdout.strip()
            truant.serve(timer=False)
            env = {"PATH": os.defpath, "HOME": folder, "TRUANT_URL": truant.url, "TRUANT_KEY": key}
            added, python = _added_to(["true"], env, ROUNDS)
            work = "Time that truant-run adds to a command, both reports acknowledged"
            rows = [Row(work, added, "A bare Python start-up", python, at_most=3)]
            rows.append(_over_https(Path(folder), truant.port, env))
            stored = truant.json("runs", "--limit", 2 * ROUNDS)
        finally:
            truant.close()
    if [each["state"] for each in stored] != ["succeeded"] * (ROUNDS + SLOW_ROUNDS):
        raise RuntimeError("Truant did not store every run, so the timing means nothing")
    return rows


def _over_https(folder: Path, port: int, env: dict[str, str]) -> Row:
    certificate, key = self_signed(folder)
    # With the system's authorities too, because loading those is most of what TLS costs.
    bundle, system = folder / "bundle.pem", Path(ssl.get_default_verify_paths().cafile)
    bundle.write_bytes(system.read_bytes() + certificate.read_bytes())
    with TlsFront(port, certificate, key) as front:
        secure = env | {"TRUANT_URL": front.url, "SSL_CERT_FILE": str(bundle)}
        added, python = _added_to(["sleep", "1"], secure, SLOW_ROUNDS)
    work = "Time that truant-run adds to a job of one second, over HTTPS"
    return Row(work, added, "A bare Python start-up", python, at_most=4)


def _added_to(job: list[str], env: dict[str, str], rounds: int) -> tuple[float, float]:
    """The milliseconds that the wrapper adds, and those of a bare Python start-up."""
    wrapper = [str(BIN / "truant-run"), "--task", "t", "--schedule", "0 2 * * *", "--"]
    works = [
        partial(subprocess.run, each, env=env, check=True, stdout=subprocess.DEVNULL)
        for each in (job, [sys.executable, "-c", "pass"], wrapper + job)
    ]
    bare, python, wrapped = alternate(*works, rounds=rounds)
    return wrapped - bare, python
