"""Healthchecks pings, by UUID and by slug, beside native single events to the same server."""

import tempfile
from pathlib import Path

from benchmarks.harness.fleet import UUID, seed
from benchmarks.harness.report import Row
from benchmarks.ingest import EVENTS, ROUNDS, TASKS, check_stored, load, median_rate
from tests.support.instance import Instance

_GIVE_SLUGS = """
from django.db.models import F
from truant.catalog.models import Task
Task.objects.update(slug=F("name"))
"""
_PINGS = """
local n = 0
request = function()
    n = n + 1
    return wrk.format("GET", string.format("/ping/%s", n %% %d))
end
"""


def run() -> list[Row]:
    with tempfile.TemporaryDirectory() as name:
        truant = Instance(name)
        try:
            truant.run("migrate")
            key = truant.run("key", "create", "service-0").stdout.strip()
            seed(truant, TASKS, 0, services=1)
            truant.python(_GIVE_SLUGS)
            truant.serve()
            texts = (EVENTS % TASKS, _PINGS % (UUID, TASKS), _PINGS % (f"{key}/task-%d", TASKS))
            scripts = [Path(name) / f"{n}.lua" for n in range(len(texts))]
            for script, text in zip(scripts, texts, strict=True):
                script.write_text(text)
            url = f"{truant.url}/events/{key}"
            rounds = [[load(url, script) for script in scripts] for _ in range(ROUNDS)]
            check_stored(truant, (one for loads in rounds for one in loads))
        finally:
            truant.close()
    native, *rates = map(median_rate, zip(*rounds, strict=True))
    return [
        Row(f"Pings by {kind}", rate, "Native single events", native, "/s", at_least=0.5)
        for kind, rate in zip(("UUID", "slug"), rates, strict=True)
    ]
