"""Runs the named benchmarks, or all: each is a module here with a `run()` that returns rows."""

import argparse
import importlib
import subprocess
import sys
from pathlib import Path

from benchmarks.report import table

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
        rows = importlib.import_module(f"benchmarks.{names[0]}").run()
        print(f"\n### {names[0]}\n\n{table(rows)}", flush=True)
        return
    # A process each, so that one's database and memory never weigh on the next.
    codes = [subprocess.run([sys.executable, "-m", "benchmarks", n]).returncode for n in names]
    sys.exit(max(codes))


main()
