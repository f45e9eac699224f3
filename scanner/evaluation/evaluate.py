"""The one function that judges tasks, whether for a report, a deadline, a poll or a full pass."""

from typing import NamedTuple

from issues.models import HistoryEntry
from issues.spot_recording import record_and_announce
from issues.spots import Spot
from scanner.evaluation import unknown_tasks
from scanner.evaluation.folding import fold_issues
from scanner.evaluation.judging import Judgement
from scanner.evaluation.recording import Recorder
from scanner.evaluation.unknown_tasks import UnknownTasks
from scanner.sources.catalog import CatalogSnapshot
from scanner.sources.measuring import Measuring
from scanner.sources.metrics import failed_reading
from scanner.sources.reading import Reading
from scanner.sources.reports.completion import Ask
from scanner.sources.reports.source import read_reports
from truant.catalog.judgement_requests import request_sweep


class Evaluation(NamedTuple):
    tasks_judged: int
    entries: list[HistoryEntry]
    blind: list[Spot]
    """Set if the reports could not be read."""


def evaluate(
    catalog: CatalogSnapshot, metrics: list[Reading], recorder: Recorder, ask: Ask
) -> Evaluation:
    """Judges the catalog's tasks and services by their reports and `metrics`, and no others."""
    try:
        reports = read_reports(catalog, ask)
    except Exception as error:
        reports = failed_reading("reports", error)
        if not catalog.whole:
            request_sweep()
    measuring = Measuring(catalog, metrics, reports)
    judgement = Judgement(catalog, measuring.readings())
    entries = recorder.record(judgement)
    if catalog.has_dependencies or judgement.has_folds:
        entries += fold_issues(catalog, recorder)
    measuring.remember(recorder.lease)
    if reports.remember:
        reports.remember(recorder.lease)
    if catalog.whole or _affects_unknown_tasks(catalog, judgement):
        _replace_unknown_task_spots(catalog, recorder)
    return Evaluation(judgement.tasks_judged, entries, reports.blind)


def _replace_unknown_task_spots(catalog: CatalogSnapshot, recorder: Recorder) -> None:
    # These spots are about all tasks, for which the worker may have added one meanwhile.
    unknown = UnknownTasks(catalog.policy, catalog.now + catalog.age)
    spots, faults = unknown.spots(), unknown.faults()
    with recorder.lease.transaction():
        record_and_announce(spots, faults, unknown_tasks.OWNER, recorder.pass_token, recorder.now)


def _affects_unknown_tasks(catalog: CatalogSnapshot, judgement: Judgement) -> bool:
    # Retiring a task has already cleared its `unknown_since`, so that shows as no change here.
    return any(task.retired for task in catalog.tasks.values()) or any(
        change.observed.unknown_since or change.known.observed.unknown_since  # type: ignore[union-attr]
        for change in judgement.tasks
    )
