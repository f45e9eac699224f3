"""Finding and counting runs, the newest first by the start of their last attempt."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice, product
from typing import Any

from django.db.models import Exists, Q, QuerySet, Subquery, Value

from truant.accounts.access import Access
from truant.accounts.models import Role
from truant.catalog.models import Service, Task
from truant.catalog.policy import load_policy
from truant.db.bulk import could_be_an_id
from truant.runs.attempt_sql import attempts_of_same_run, later_attempts
from truant.runs.models import MAY_HAVE_RECOVERED, STORED_STATES, Attempt, State
from truant.runs.queries.loading import PAGE, load_runs
from truant.runs.queries.run import Cursor, Run

# Up to this many tasks or services get an index scan each. More share one query.
_SEPARATE_OWNERS = 8
# If those that share a query have fewer runs of one outcome than this, it sorts them all.
_FEW_RUNS = 2000
# Up to this many are listed by id in the query. More are given as a subquery.
_LISTED_OWNERS = 200
_NOT_FAILED = (State.SUCCEEDED, State.SKIPPED)


@dataclass(frozen=True, slots=True)
class RunFilter:
    """Blank means any. `since` is inclusive and `until` is not."""

    task_id: int | None = None
    task: str = ""
    service: str = ""
    environment: str = ""
    team: str = ""
    component: str = ""
    scheduled: bool | None = None
    outcome: str = ""
    """A value of `State`."""
    recovered: bool = False
    """Only runs that succeeded after an attempt that failed or never ended."""
    since: float | None = None
    until: float | None = None
    access: Access = field(kw_only=True)


def list_runs(
    wanted: RunFilter, now: datetime, limit: int = 100, after: Cursor | None = None, offset: int = 0
) -> list[Run]:
    """One page. With `after`, the cursor of the page before, it costs the same at any depth."""
    if wanted.outcome in (State.RUNNING, State.LOST):
        return list(islice(iter_runs(wanted, now, after), offset, offset + limit))
    cursors = _newest_cursors(_index_scans(wanted), after, offset + limit)[offset:]
    return load_runs([cursor.id for cursor in cursors], load_policy(), now)


def iter_runs(wanted: RunFilter, now: datetime, after: Cursor | None = None) -> Iterator[Run]:
    """Every run that matches, read a page at a time."""
    scans, policy = _index_scans(wanted), load_policy()
    while cursors := _newest_cursors(scans, after, PAGE):
        runs = load_runs([cursor.id for cursor in cursors], policy, now)
        yield from (run for run in runs if wanted.outcome in ("", run.state))
        after = cursors[-1]


def count_runs(wanted: RunFilter, now: datetime, most: int) -> int:
    """How many runs match, up to `most`: counting, unlike paging, reads every one."""
    if wanted.outcome in (State.RUNNING, State.LOST):
        return sum(1 for _ in islice(iter_runs(wanted, now), most))
    count = 0
    for scan in _index_scans(wanted):
        count += scan.values("id")[: most - count].count()
    return count


def find_run(attempt_id: int, now: datetime, access: Access) -> Run | None:
    runs = load_runs([attempt_id], load_policy(), now) if could_be_an_id(attempt_id) else []
    return runs[0] if runs and access.may(Role.VIEWER, runs[0].service) else None


def completed_without_report(
    since: datetime, now: datetime | None = None, *, access: Access
) -> list[Run]:
    """The newest runs whose output was committed since then, and that never reported an end."""
    silent = Attempt.objects.filter(finished_at=None, committed_at__gte=since.timestamp())
    # Take one attempt of each run, or a run with many would crowd out the other runs.
    ended_or_silent = Q(finished_at__isnull=False) | Q(committed_at__gte=since.timestamp())
    silent = access.visible(silent).exclude(Exists(later_attempts().filter(ended_or_silent)))
    ids = list(silent.order_by("-committed_at", "-id").values_list("id", flat=True)[:PAGE])
    return load_runs(ids, load_policy(), now or datetime.now(since.tzinfo))


def _index_scans(wanted: RunFilter) -> list[QuerySet[Attempt]]:
    """The matching runs' last attempts, as several queries that an index can each answer in order.

    The indexes are sorted by time only within one outcome and one value of `ad_hoc`. One query
    across those would sort the whole history, so each combination is read apart and then merged.
    """
    last = Attempt.objects.exclude(Exists(later_attempts()))
    if wanted.since is not None:
        last = last.filter(began__gte=wanted.since)
    if wanted.until is not None:
        last = last.filter(began__lt=wanted.until)
    if wanted.component:
        last = last.filter(component=wanted.component, component__gt="")
    outcome = State.RUNNING if wanted.outcome == State.LOST else wanted.outcome
    if wanted.recovered:
        same_run = attempts_of_same_run()
        # `failed_at` also finds an attempt that reported a failure, and later its success.
        failed = same_run.filter(Q(failed_at__isnull=False) | ~Q(outcome__in=_NOT_FAILED))
        last = last.filter(MAY_HAVE_RECOVERED, Exists(failed))
        outcome = outcome or State.SUCCEEDED
    kinds = [False, True] if wanted.scheduled is None else [not wanted.scheduled]
    outcomes = [str(stored) for stored in ([outcome] if outcome else STORED_STATES)]
    # A bare boolean would be written "NOT ad_hoc", for which SQLite uses no index.
    parts = [Q(outcome=stored, ad_hoc=Value(ad_hoc)) for stored, ad_hoc in product(outcomes, kinds)]
    if not (wanted.task or wanted.task_id is not None or _is_by_service(wanted)):
        return [last.filter(part) for part in parts]
    column, owners = _owners(wanted)
    ids = list(owners.values_list("id", flat=True)[: _LISTED_OWNERS + 1])
    # A team's services share a query even if they are few: so many scans are slow to compile.
    is_named = column == "task" or wanted.service or wanted.environment
    if len(ids) <= (_SEPARATE_OWNERS if is_named else 1):
        return [last.filter(part, **{column: pk}) for pk, part in product(ids, parts)]
    # List the ids if possible: with a subquery PostgreSQL cannot estimate how many runs they have.
    owned = Q(**{f"{column}__in": ids if len(ids) <= _LISTED_OWNERS else owners})
    return [last.filter(one) for one in _shared_scans(column, [owned & part for part in parts])]


def _shared_scans(column: str, parts: list[Q]) -> list[Q]:
    """For each part of several owners' runs, a filter that is quick to read in order of time.

    The planner would read the outcome's index from its newest end. That is quick if the owners have
    many runs in it, and otherwise passes over everyone else's. So a few are found by owner instead.
    """
    by_owner = [Attempt.objects.filter(p).order_by(f"{column}_id").values("id") for p in parts]
    probes = (Subquery(runs[_FEW_RUNS : _FEW_RUNS + 1]) for runs in by_owner)
    # One statement for all the probes. It needs a table, and any one row will do.
    has_many = Service.objects.order_by().values_list(*probes)[0]
    return [
        # Without a LIMIT, Django drops the subquery's ORDER BY, which selects the owner's index.
        # The limit is generous, because more runs may have arrived since they were counted.
        part if many else Q(pk__in=runs[: 5 * _FEW_RUNS])
        for part, runs, many in zip(parts, by_owner, has_many, strict=True)
    ]


def _is_by_service(wanted: RunFilter) -> bool:
    is_named = wanted.service or wanted.environment or wanted.team
    return bool(is_named) or not wanted.access.sees_everything


def _owners(wanted: RunFilter) -> tuple[str, QuerySet[Any]]:
    """The wanted tasks or services (the runs' owners), and the column that refers to them."""
    names = {"name": wanted.service, "environment": wanted.environment, "team__name": wanted.team}
    services = Service.objects.filter(**{key: name for key, name in names.items() if name})
    services = wanted.access.visible(services)
    if not wanted.task and wanted.task_id is None:
        return "service", services
    tasks = Task.objects.filter(service__in=services, is_queue=False)
    tasks = tasks.filter(name=wanted.task) if wanted.task else tasks
    return "task", tasks if wanted.task_id is None else tasks.filter(pk=wanted.task_id)


def _newest_cursors(
    scans: list[QuerySet[Attempt]], after: Cursor | None, limit: int
) -> list[Cursor]:
    if not scans:
        return []
    if after:
        scans = [
            scan.filter(began__lte=after.began).exclude(began=after.began, id__gte=after.id)
            for scan in scans
        ]
    first, *rest = (
        Attempt.objects.filter(
            pk__in=scan.order_by("-began", "-id").values("id")[:limit]
        ).values_list("began", "id")
        for scan in scans
    )
    return sorted(map(Cursor._make, first.union(*rest, all=True)), reverse=True)[:limit]
