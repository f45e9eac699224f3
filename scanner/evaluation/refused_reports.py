"""The blind spots for jobs that go unheard because their reports are refused."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from django.db import transaction
from django.db.models import Max, Value
from django.db.models.functions import Coalesce, Greatest

from issues.faults import Fault
from issues.models import BlindSpot
from issues.spot_recording import fault_of, record_and_announce, with_team_copies
from issues.spots import FULL, REFUSED, Spot, topic_of
from scanner.evaluation.recording import Recorder
from truant.catalog.models import Service, Severity, Task
from truant.catalog.policy import load_policy
from truant.catalog.registry import ensure_services
from truant.judge.facts import DEFAULT_ENVIRONMENT, ServiceKey
from truant.judge.policy import Policy
from truant.judge.thresholds import Thresholds
from truant.judge.times import as_datetime
from truant.runs.ingest import registration
from truant.runs.models import RefusedReports

OWNER = "refusals"
_NAMED = 3
_ENDED = ("last_success", "last_failure", "last_partition_success", "last_skip")


def review_refusals(recorder: Recorder) -> bool:
    """Brings their blind spots and notices up to date. False if no refusal is on record."""
    if not (rows := list(RefusedReports.objects.order_by("first_at", "pk"))):
        return False
    policy, now = load_policy(), recorder.now
    by_cause = defaultdict(list)
    for row in rows:
        by_cause[row.service, row.service_is_full].append(row)
    with recorder.lease.transaction():
        spots, faults = [], []
        for (name, _), refused in by_cause.items():
            if found := _review(name, refused, policy, now.timestamp()):
                spots.append(found[0])
                faults.append(found[1])
        record_and_announce(spots, with_team_copies(spots, faults), OWNER, recorder.pass_token, now)
    return True


@transaction.atomic
def dismiss_refusals(service: str) -> int:
    """Ends the blind spot until a report is refused again. Returns how many names it was about.

    A full service cannot be dismissed: it goes on refusing until it has room.
    """
    BlindSpot.objects.filter(topic=topic_of(REFUSED, service)).delete()
    rows = RefusedReports.objects.filter(service=service, service_is_full=False, last_at__gt=0)
    # The rows stay, as if from long ago, so that the next review ends their notice too.
    return rows.update(last_at=0)


def _review(
    name: str, rows: Sequence[RefusedReports], policy: Policy, now: float
) -> tuple[Spot, Fault] | None:
    """Deletes the rows that are over, and returns what the others amount to."""
    # A key is for a name, in any environment. A spot needs a service, or it is every service's.
    services = Service.objects.filter(name=name).order_by("pk")
    service = services.filter(environment=DEFAULT_ENVIRONMENT).first() or services.first()
    key = service.key if service else ServiceKey(name, DEFAULT_ENVIRONMENT)
    limits = policy.for_service(key)
    standing = []
    for row in rows:
        if _is_over(row, service, limits, now):
            # A refusal that has come in meanwhile keeps its row.
            RefusedReports.objects.filter(pk=row.pk, last_at=row.last_at).delete()
        elif _leaves_a_job_unheard(row, limits, now):
            standing.append(row)
    if not standing:
        return None
    spot = _full(standing[0]) if standing[0].service_is_full else _unreadable(standing)
    service = service or ensure_services([key])[key]
    since, newest = (as_datetime(row.first_at) for row in (standing[0], standing[-1]))
    spot = replace(spot, since=since, service_id=service.pk, owner=OWNER)
    fault = fault_of(spot, limits.silent_after, as_datetime(now))
    severity = Severity.CRITICAL if standing[0].service_is_full else Severity.WARNING
    return spot, replace(fault, severity=severity, spread_at=newest)


def _is_over(row: RefusedReports, service: Service | None, limits: Thresholds, now: float) -> bool:
    if service and service.retired_at and service.retired_at.timestamp() >= row.last_at:
        return True
    if row.service_is_full:
        return not registration.is_full(row.service)
    # While a job's endings are refused, that its starts get through is not enough.
    heard = _ENDED if row.is_ending else (*_ENDED, "last_start", "last_ad_hoc")
    moments = [*(f"summary__{column}" for column in heard), "queue__reported_at"]
    tasks = Task.objects.filter(service__name=row.service)
    named = tasks.filter(name=row.task) | tasks.exclude(slug="").filter(slug__iexact=row.task)
    last = named.aggregate(
        heard=Max(Greatest(*(Coalesce(moment, Value(0.0)) for moment in moments))),
        retired=Max("retired_at"),
    )
    retired = last["retired"].timestamp() if last["retired"] else 0
    if max(last["heard"] or 0, retired) >= row.last_at:
        return True
    # A name that has never reported may be a slip, so it lapses. The margin is for daily jobs.
    return not last["heard"] and now > row.last_at + limits.retire_after + limits.silent_after


def _leaves_a_job_unheard(row: RefusedReports, limits: Thresholds, now: float) -> bool:
    """A person who is trying out a request gets time to correct it."""
    if row.service_is_full:
        return True
    # With no name, the correction cannot be recognised, so it takes refusals that keep coming.
    return (now if row.task else row.last_at) >= row.first_at + limits.silent_after


def _full(row: RefusedReports) -> Spot:
    example = f", such as {row.reason}," if row.reason else ""
    return Spot(
        topic_of(FULL, row.service),
        f"Service {row.service} is full, with {registration.MAX_TASKS:,} tasks, so reports from "
        f"new ones{example} are refused. Keep dates and ids out of task names, and retire the "
        "tasks that are gone.",
        summary=f"service {row.service} is full, and reports are refused",
    )


def _unreadable(rows: Sequence[RefusedReports]) -> Spot:
    newest_first, service = rows[::-1], rows[0].service
    each = " ".join(
        f"For {row.task or 'an unknown task'}: {row.reason}" for row in newest_first[:_NAMED]
    )
    more = f" And {len(rows) - _NAMED} more." if len(rows) > _NAMED else ""
    return Spot(
        topic_of(REFUSED, service),
        f"Reports from {service} are refused. {each}{more}",
        summary=f"reports from {service} are refused",
    )
