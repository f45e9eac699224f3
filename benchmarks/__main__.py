"""Runs the named benchmarks, or all: each is a module here with a `run()` that returns rows."""

import argparse
import importlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness.report import table

NAMES = sorted(
    path.stem for path in Path(__file__).parent.glob("*.py") if "\ndef run(" in path.read_text()
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    names = parser.parse_args().names or NAMES
    if unknown := set(names) - set(NAMES):
        parser.error(f"no such benchmark: {', '.join(unknown)}")
    if len(names) == 1:
        began = time.monotonic()
        rows = importlib.import_module(f"benchmarks.{names[0]}").run()
        print(f"\n### {names[0]}\n\n{table(rows)}", flush=True)
        print(f"({names[0]} took {time.monotonic() - began:.0f} s)", file=sys.stderr)
        return
    # A process each, so that one's database and memory never weigh on the next.
    with tempfile.TemporaryDirectory() as seeds:
        command, env = [sys.executable, "-m", "benchmarks"], {"BENCH_SEEDS": seeds, **os.environ}
        codes = [subprocess.run([*command, name], env=env).returncode for name in names]
    sys.exit(max(codes))


main()
