"""What the run history and the reports can be narrowed by."""

from collections.abc import Mapping
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from django import forms
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db.models import QuerySet
from django.http import QueryDict
from django.utils import timezone

from dashboard.views.lists.selects import ANY, NameChoices, drop_down, service_choices, team_ids
from truant.accounts.access import Access
from truant.catalog.models import MAX_TASK_NAME, Task
from truant.catalog.registry import task_lookups
from truant.judge.times import EARLIEST, LATEST, YEARS_ALLOWED, date_of, day_of
from truant.runs.models import MAX_LABEL, State
from truant.runs.queries.history import RunFilter

_RECOVERED = "recovered"
DEFAULT_DAYS = 30


def _day(label: str) -> forms.DateField:
    return forms.DateField(
        label=label,
        required=False,
        # 03/04/2027 is two different days, depending on who types it.
        input_formats=["%Y-%m-%d"],
        widget=forms.DateInput(attrs={"type": "date"}),
        error_messages={"invalid": "Write a date like 2027-03-01."},
        validators=[
            MinValueValidator(date_of(day_of(EARLIEST)), YEARS_ALLOWED),
            MaxValueValidator(date_of(day_of(LATEST) - 1), YEARS_ALLOWED),
        ],
    )


def _choice(label: str, *choices: tuple[str, Any]) -> forms.ChoiceField:
    return forms.ChoiceField(required=False, choices=choices, **drop_down(label))


class _DatedForm(forms.Form):
    def __init__(self, query: Mapping[str, Any]) -> None:
        super().__init__(query)
        for name in self.fields.keys() & {"since", "until"}:
            self.fields[name].label = f"{self.fields[name].label} ({self.zone_name()})"

    def zone_name(self) -> str:
        """Daily totals are kept by UTC days."""
        return "UTC"

    def clean(self) -> None:
        first, last = self.cleaned_data.get("since"), self.cleaned_data.get("until")
        if first and last and last < first:
            self.add_error("until", "This is before the first day.")


class TaskFilterForm(_DatedForm):
    task = forms.CharField(
        required=False,
        max_length=MAX_TASK_NAME,
        widget=forms.TextInput(attrs={"placeholder": "Its exact name"}),
    )
    team = _choice("Team")
    service = _choice("Service")
    environment = _choice("Environment")

    def __init__(self, query: Mapping[str, Any], access: Access) -> None:
        super().__init__(query)
        self._access = access
        for field, choices in service_choices(access).items():
            self.fields[field].choices = choices  # type: ignore[attr-defined]
        if not access.has_teams:
            del self.fields["team"]


class RunForm(TaskFilterForm):
    component = forms.CharField(required=False, max_length=MAX_LABEL)
    kind = _choice("Kind", ANY, ("scheduled", "Scheduled"), ("ad_hoc", "Ad hoc"))
    outcome = _choice("Outcome", ANY, *State.choices, (_RECOVERED, "Failed, then succeeded"))
    since = _day("From")
    until = _day("To")

    def zone_name(self) -> str:
        return timezone.get_current_timezone_name()

    @property
    def narrowed(self) -> bool:
        return any(self.data.get(name) for name in self.fields)

    def wanted(self) -> RunFilter:
        """Days are the viewer's, and both are included."""
        given = self.cleaned_data
        return RunFilter(
            **{n: given[n] for n in ("task", "service", "environment", "component")},
            outcome="" if given["outcome"] == _RECOVERED else given["outcome"],
            recovered=given["outcome"] == _RECOVERED,
            team=given.get("team", ""),
            access=self._access,
            scheduled=given["kind"] == "scheduled" if given["kind"] else None,
            since=_midnight(given["since"]) if given["since"] else None,
            until=_midnight(given["until"] + timedelta(days=1)) if given["until"] else None,
        )


class ReliabilityForm(TaskFilterForm):
    since = _day("From")
    until = _day("To")

    def __init__(self, query: QueryDict, now: datetime, access: Access) -> None:
        # The command and the API say "from" and "to", so those work here too.
        given = query.dict()
        days = {"since": given.get("from", ""), "until": given.get("to", "")} | given
        super().__init__(given | _days_or_defaults(days, now), access)

    @property
    def days(self) -> tuple[date, date]:
        return self.cleaned_data["since"], self.cleaned_data["until"]

    def tasks(self) -> QuerySet[Task]:
        return self._access.visible(Task.objects.filter(**task_lookups(self.cleaned_data)))


class CostForm(_DatedForm):
    since = _day("From")
    until = _day("To")
    by = _choice(
        "Grouping",
        ("cost_center", "By cost centre"),
        ("task", "By task"),
        ("partition", "By task and partition"),
        ("all", "By all three"),
    )
    team = _choice("Team")
    service = _choice("Service")
    environment = _choice("Environment")

    def __init__(self, query: QueryDict, now: datetime, access: Access) -> None:
        defaults = _days_or_defaults(query, now) | {"by": "cost_center"}
        defaults |= dict.fromkeys(["team", "service", "environment"], "")
        super().__init__({name: query.get(name, "").strip() or defaults[name] for name in defaults})
        self._access, self._teams = access, team_ids(access)
        self.fields["team"].choices = NameChoices(set(self._teams))  # type: ignore[attr-defined]
        if not access.has_teams:
            del self.fields["team"]
        # A service's page links here with these two. Otherwise the form does without them.
        choices = service_choices(access) if self.data["service"] else {}
        for name in ("service", "environment"):
            if choices:
                self.fields[name].choices = choices[name]  # type: ignore[attr-defined]
            else:
                del self.fields[name]

    @property
    def scope(self) -> tuple[str, str]:
        """The service and the environment, each blank for all."""
        return self.cleaned_data.get("service", ""), self.cleaned_data.get("environment", "")

    @property
    def access(self) -> Access:
        """What the report may cover: all that the user sees, or the chosen team's part of it."""
        team = self.cleaned_data.get("team")
        return self._access.within(self._teams[team]) if team else self._access


def default_days(now: datetime, last: date | None = None) -> tuple[date, date]:
    """The first and the last UTC day of a report's usual period, which ends today or on `last`."""
    last = last or now.astimezone(UTC).date()
    return max(date(1970, 1, 1), last - timedelta(days=DEFAULT_DAYS - 1)), last


def _days_or_defaults(query: Mapping[str, Any], now: datetime) -> dict[str, str]:
    """The given `since` and `until`. Left out, they are those of `default_days`."""
    try:
        until = _day("To").clean(query.get("until"))
    except forms.ValidationError:
        until = None
    first, last = default_days(now, until)
    defaults = {"since": first.isoformat(), "until": last.isoformat()}
    return {name: query.get(name, "").strip() or day for name, day in defaults.items()}


def _midnight(day: date) -> float:
    return datetime.combine(day, time(), timezone.get_current_timezone()).timestamp()
