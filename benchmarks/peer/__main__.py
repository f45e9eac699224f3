"""Compares Truant with a Healthchecks that is already running on this machine.

Give it a project of its own, with no checks and one webhook integration, which the benchmark
points at its own listener. Set PEER_API_KEY to the project's read-write key, and PEER_SESSION to
its owner's `sessionid` cookie. Healthchecks needs INTEGRATIONS_ALLOW_PRIVATE_IPS=True.

Each part adds the checks that it needs and never shrinks the fleet, so parts run from the smallest
fleet to the largest.
"""

import argparse
import os
from urllib.parse import urlsplit

from benchmarks.harness.report import table
from benchmarks.peer import alerts, burst, idle, lists, pings
from benchmarks.peer.healthchecks import Healthchecks

PARTS = {"alerts": alerts, "burst": burst, "pings": pings, "idle": idle, "lists": lists}


def _loopback(url: str) -> str:
    if urlsplit(url).hostname not in ("127.0.0.1", "localhost", "::1"):
        raise argparse.ArgumentTypeError("the peer must be on this machine")
    return url


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peer", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; by default all")
    add("--project", type=_loopback, required=True, help="the URL of the project's list of checks")
    add("--pids", type=int, nargs="+", required=True, help="its server and its alert senders")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    api_key, session = os.environ.get("PEER_API_KEY"), os.environ.get("PEER_SESSION")
    if not (api_key and session):
        parser.error("set PEER_API_KEY and PEER_SESSION")
    peer = Healthchecks(arguments.project, api_key, session, arguments.pids)
    for name, part in PARTS.items():
        if name in (arguments.parts or PARTS):
            print(f"\n### peer: {name}\n\n{table(part.compare(peer))}", flush=True)


main()
