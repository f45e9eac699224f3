"""Facts about queues, from the latest reading of each."""

from scanner.sources.catalog import CatalogSnapshot
from truant.judge.clocks.outages import Outages
from truant.judge.facts import TaskFacts, TaskKey
from truant.judge.rules import is_silent
from truant.judge.run_facts import QueueFacts, RunFacts
from truant.runs.evidence.summaries import queue_readings


def read_queues(catalog: CatalogSnapshot, outages: Outages) -> dict[TaskKey, TaskFacts]:
    facts = {}
    for pk, *columns in queue_readings(catalog.task_ids):
        if key := catalog.task_keys.get(pk):
            queue = QueueFacts(*columns)
            limits = catalog.tasks[key].policy.thresholds
            silent = is_silent(queue, limits, catalog.now)
            # Readings may have been sent while Truant was down, so the silence counts from then.
            gap = outages.during(queue.reported_at, queue.reported_at + limits.silent_after)
            facts[key] = TaskFacts(
                catalog.now,
                last_start=queue.reported_at,
                runs=RunFacts(queue=queue),
                unseen_because="the queue has stopped reporting" if silent else "",
                unseen_since=gap.end if gap else queue.reported_at,
            )
    return facts
