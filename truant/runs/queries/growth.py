"""Finds the tasks whose duration is on course to outgrow a limit, from the daily totals."""

from collections import defaultdict

from django.db.models import Max, Q, QuerySet

from truant.catalog.models import Task
from truant.catalog.policy import load_policy
from truant.catalog.schedules import schedule_of
from truant.db.bulk import among
from truant.judge.growth import Growth, limits_on_duration, outgrowing
from truant.judge.metrics.names import DURATION
from truant.judge.past_runs import shortest_gap
from truant.judge.schedules.schedule import readable_schedule
from truant.judge.times import DAY, day_of
from truant.runs.models import LONG_DURATIONS, CountingState, DailyMetric
from truant.runs.totals.counting import try_to_bring_up_to_date

# A weekly job has run in this many days, and has run often enough for a trend in the other.
_LATELY, _LOOK_BACK = 8, 120
# A run that takes less than this share of its limit is not looked into.
_WORTH_A_LOOK = 0.25


def outgrowing_tasks(tasks: QuerySet[Task], now: float) -> list[tuple[Task, Growth]]:
    """The most pressing first. Only days that are over count."""
    today = day_of(now)
    counted = CountingState.objects.exclude(changed_from__lt=today * DAY).values("task")
    stale = ~Q(pk__in=counted) | Q(summary__changed_from__lt=today * DAY)
    try_to_bring_up_to_date(now, tasks.filter(stale, summary__isnull=False))
    lately = DailyMetric.objects.filter(LONG_DURATIONS, day__gte=today - _LATELY, day__lt=today)
    longest = dict(lately.order_by().values_list("task").annotate(Max("high")))
    if not longest:
        return []
    policy, near = load_policy(), {}
    for task in tasks.filter(among("pk", longest), retired_at=None).select_related("service__team"):
        own = policy.for_task(task.key, task.own_thresholds)
        limits = limits_on_duration(own.thresholds, _interval(task, now))
        if own.enabled and longest[task.pk] >= _WORTH_A_LOOK * min(limits.values()):
            near[task.pk] = task, limits
    days = DailyMetric.objects.filter(among("task", near), name=DURATION, high_was_unusual=False)
    days = days.filter(day__gte=today - _LOOK_BACK, day__lt=today).order_by("day", "id")
    by_lane: dict[tuple[int, str], list[tuple[int, float]]] = defaultdict(list)
    for pk, lane, day, high in days.values_list("task", "lane", "day", "high"):
        by_lane[pk, lane].append((day, high))
    found = [
        (growth, pk)
        for (pk, _), points in by_lane.items()
        if points[-1][0] >= today - _LATELY and (growth := outgrowing(points, near[pk][1], today))
    ]
    worst: dict[int, Growth] = {}
    for growth, pk in sorted(found):
        worst.setdefault(pk, growth)
    return [(near[pk][0], growth) for pk, growth in worst.items()]


def _interval(task: Task, now: float) -> float | None:
    if task.every or not task.schedule:
        return task.every or task.interval
    schedule = readable_schedule(*schedule_of(task))
    return shortest_gap(schedule, now) if schedule else None
