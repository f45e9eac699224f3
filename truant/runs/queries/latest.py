"""A task's last run and last success, including reports that have not been judged yet.

The task's own columns cover every source, but only an evaluation writes them, and a success on a
healthy task does not wake the worker. Whatever shows these two moments reads them from here.
"""

from typing import Any

from django.db.models import Case, F, FloatField, Value, When
from django.db.models.functions import Coalesce, Greatest, NullIf
from django.db.models.lookups import GreaterThan

from truant.catalog.models import Health

_NEVER = Value(0.0, FloatField())


def _latest_of(*columns: str) -> Any:
    return NullIf(Greatest(*(Coalesce(F(column), _NEVER) for column in columns)), _NEVER)


_STARTS = ("summary__last_start", "summary__last_skip", "summary__last_ad_hoc_success")
# A run by hand counts only if it succeeded, or if there has been no other, as for the judge.
_LATEST_START = Coalesce(
    _latest_of("last_start", *_STARTS), NullIf(F("summary__last_ad_hoc"), _NEVER)
)
# The checks API reads the same three from rows that it has loaded, in `checks/activity.py`.
_SUCCESSES = ("last_success", "summary__last_success", "summary__last_partition_success")
_IS_NEW = GreaterThan(_LATEST_START, Coalesce(F("judged_from"), _NEVER))

LATEST_RUN = {
    "latest_start": _LATEST_START,
    "latest_success": _latest_of(*_SUCCESSES),
    "has_first_run": Case(When(_IS_NEW, health=Health.WAITING, then=True), default=False),
}
"""Annotations for a query of tasks. The moments are Unix seconds, or None for never.

`has_first_run` is true while a task's health still says "Not run yet", although it now has.
"""
