"""What stored attempts are charged, and to which labels."""

from collections.abc import Iterator

from django.db import models
from django.db.models import Case, Count, F, Q, QuerySet, Subquery, Sum, Value, When
from django.db.models.functions import Cast, Coalesce, Floor

from truant.judge.times import DAY
from truant.runs.attempt_sql import attempts_of_same_run
from truant.runs.models import Attempt, State
from truant.runs.totals.costs.amounts import EXACT, Charge, Series, Spent

# Attempts that are stored but never ran: a skip, and the retry that `truant-run` calls off when it
# is told to stop during the pause. Only that error tells it from a job that reports no starts.
_NEVER_RAN = Q(started_at=None) & (
    Q(outcome=State.SKIPPED.value) | Q(attempt__gt=1, error="Stopped before the retry")
)


def charges_of(attempts: QuerySet[Attempt], moment: float = 0) -> Iterator[tuple[Charge, bool]]:
    """Each charge, and whether its attempts began before `moment`. A day may have several."""
    columns = {
        "is_earlier": Q(began__lt=moment),
        "day": Cast(Floor(F("began") / DAY), models.IntegerField()),
        "of_task": F("task_id"),
        "of_partition": _label("partition"),
        "of_center": _label("cost_center"),
        "retry": Q(attempt__gt=1),
    }
    # An attempt that never ended is charged up to its last sign of life.
    end = Coalesce("finished_at", "committed_at", "progress_at")
    seconds = Case(When(started_at__lt=end, then=end - F("started_at")), default=0.0)
    durations = (
        attempts.exclude(_NEVER_RAN).values(**columns).annotate(n=Count("*"), s=Sum(seconds))
    )
    for is_earlier, day, *key, count, total in durations.values_list(*columns, "n", "s"):
        yield ((Series._make([*key, ""]), day), Spent.read(count, total)), is_earlier
    # The database only counts equal amounts. It would add them in binary, and round.
    columns |= {"unit": F("usage__unit"), "each": F("usage__amount")}
    usage = attempts.filter(usage__unit__gt="").values(**columns).annotate(n=Count("*"))
    for is_earlier, day, *key, each, count in usage.values_list(*columns, "n"):
        total = EXACT.multiply(Spent.read(1, each).amount, count)
        yield ((Series._make(key), day), Spent(count, total)), is_earlier


def _label(name: str) -> Case:
    """An attempt's own label, or else that of another attempt of its run."""
    others = attempts_of_same_run()
    first = Subquery(others.exclude(**{name: ""}).order_by("attempt").values(name)[:1])
    may_have_others = Q(attempt__gt=1) | ~Q(outcome=State.SUCCEEDED.value)
    return Case(
        When(Q(**{name: ""}) & may_have_others, then=Coalesce(first, Value(""))),
        default=F(name),
        output_field=models.TextField(),
    )
