"""1,000 tasks fail at once: from the first report until the webhook has the last message."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from statistics import median
from typing import NamedTuple

from benchmarks.harness.ping_load import ping
from benchmarks.harness.report import QUICK, Row
from benchmarks.harness.running import running
from benchmarks.harness.usage import wait_until_quiet
from benchmarks.harness.webhook import Webhook
from benchmarks.ingest import ROUNDS, TASKS
from benchmarks.peer.healthchecks import NAME, Healthchecks

FAILING = 100 if QUICK else TASKS
# How often the peer's alert sender looks for work, in seconds.
_PEER_POLL = 2


class Burst(NamedTuple):
    milliseconds: float
    messages: int


def _ping_all(urls: list[str]) -> None:
    with ThreadPoolExecutor(32) as pool:
        list(pool.map(ping, urls))


def _fail_all(ping_urls: list[str], webhook: Webhook) -> Burst:
    time.sleep(random.uniform(0, _PEER_POLL))
    began = time.time()
    _ping_all([f"{url}/fail" for url in ping_urls])
    arrivals = webhook.arrivals([f"task-{number}" for number in range(FAILING)])
    return Burst(1000 * (max(arrivals.values()) - began), webhook.messages)


def _ours() -> Burst:
    """On a new server each time, or the tasks would be flapping."""
    with closing(Webhook()) as webhook:
        channel = f'[[channels]]\nname = "ops"\nkind = "webhook"\nurl = "{webhook.url}"\n'
        with running(TASKS, config=channel) as truant:
            return _fail_all(truant.ping_urls(FAILING), webhook)


def _theirs(peer: Healthchecks) -> Burst:
    urls = peer.ping_urls(FAILING)
    with closing(Webhook()) as webhook:
        peer.send_alerts_to(webhook.url)
        burst = _fail_all(urls, webhook)
    _ping_all(urls)  # They recover, ready for the next round.
    wait_until_quiet(peer.pids, _PEER_POLL)
    return burst


def compare(peer: Healthchecks) -> list[Row]:
    peer.grow_fleet(TASKS)
    ours, theirs = zip(*((_ours(), _theirs(peer)) for _ in range(ROUNDS)), strict=True)
    took, their_took = (median(burst.milliseconds for burst in side) for side in (ours, theirs))
    most, their_most = (max(burst.messages for burst in side) for side in (ours, theirs))
    work = f"{FAILING:,} tasks fail at once, from the first report to the last message"
    return [
        Row(work, took, NAME, their_took, at_most=0.1),
        Row("Its messages, in the worst round", most, NAME, their_most, "", at_most=3 / FAILING),
    ]
