"""Forms for the defaults, an override, a key and a task, shared by the admin and the dashboard."""

import re
from collections.abc import Iterable
from copy import copy
from typing import Any

from django import forms
from django.forms.forms import DeclarativeFieldsMetaclass
from django.utils import timezone as clock
from django.utils.html import escape
from django.utils.text import capfirst

from dashboard.forms.fields import DurationField, LinesField, MaskedURLField, ParagraphsField
from dashboard.forms.stale import RefusesStale
from dashboard.forms.untouched import is_untouched
from truant.accounts.access import Access
from truant.accounts.dependencies import cycle_in_words, references_to_store, visible_references
from truant.catalog.configuration import Origin
from truant.catalog.dependencies.declaring import DependencyCycle, refuse_cycles
from truant.catalog.keys import check_key
from truant.catalog.models import Defaults, Override, ReportKey, Severity, Task
from truant.catalog.models.former_schedules import SCHEDULE_FIELDS
from truant.catalog.ownership import Owners
from truant.catalog.ping_names import PingNameTaken, claim_ping_names
from truant.catalog.references import validate_references
from truant.catalog.schedules import declare_schedule
from truant.catalog.task_overrides import inherited_thresholds
from truant.judge.hosts import ANY, AUTO, Hosts, hosts_in_words, parse_hosts
from truant.judge.schedules.errors import ScheduleError
from truant.judge.schedules.schedule import DIALECTS
from truant.judge.thresholds import THRESHOLDS, Threshold, Unit, Value
from truant.runs.protocols.ping_filters import FILTER_FIELDS

OVERRIDABLE = [name for name, threshold in THRESHOLDS.items() if threshold.overridable]
_UNSET_HINTS = {"off": ". Type off for no check", "auto": ". Type auto to follow the schedule"}


class ThresholdField(forms.CharField):
    """One row of the thresholds table. It cleans to the stored value, or to "" for inherit."""

    def __init__(self, threshold: Threshold) -> None:
        self.threshold = threshold
        unset = _UNSET_HINTS[threshold.unset] if threshold.default is None else ""
        size = 18
        if threshold.unit is Unit.ASSERTIONS:
            size, unset = 50, f", such as rows >= 1000; duration < 20m{unset}"
        super().__init__(
            required=False,
            label=threshold.label,
            help_text=escape(f"{threshold.meaning}{unset}."),
            widget=forms.Select
            if threshold.unit is Unit.FLAG
            else forms.TextInput(attrs={"size": size, "autocomplete": "off"}),
        )

    def clean(self, value: Any) -> Value | str:
        text = super().clean(value)
        try:
            return self.threshold.parse(text) if text else ""
        except ValueError as error:
            raise forms.ValidationError(str(error), code="invalid") from None

    def show_inherited(self, value: Value) -> None:
        if isinstance(self.widget, forms.Select):
            inherited = f"{'Yes' if value else 'No'} (inherited)"
            self.widget.choices = [("", inherited), ("true", "Yes"), ("false", "No")]
        else:
            self.widget.attrs["placeholder"] = f"{self.threshold.format(value)} (inherited)"


class HostsField(forms.Field):
    """Typed as "auto", "any", or names with commas between them. Blank is "auto"."""

    widget = forms.TextInput(attrs={"class": "vTextField", "autocomplete": "off"})

    def to_python(self, value: Any) -> Hosts:
        words = re.findall(r"""[^\s,"'\[\]]+""", value or "") or [AUTO]
        is_keyword = len(words) == 1 and words[0].lower() in (AUTO, ANY)
        try:
            return parse_hosts(words[0] if is_keyword else words)
        except ValueError as error:
            raise forms.ValidationError(capfirst(f"{error}."), code="invalid") from None

    def prepare_value(self, value: Any) -> str:
        return hosts_in_words(value or "")


def _threshold_fields(names: Iterable[str]) -> Any:
    """Make a base class with a field for each threshold. The admin finds fields on the class."""
    fields = {name: ThresholdField(THRESHOLDS[name]) for name in names}
    return DeclarativeFieldsMetaclass("ThresholdInputs", (), fields)


class _ThresholdsForm(RefusesStale, forms.ModelForm):
    """Spreads the instance's `thresholds` over one input each.

    A subclass may drop inputs: the thresholds that it does not show are kept as they are.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        inherited = self.inherited()
        for name, field in self.fields.items():
            if isinstance(field, ThresholdField):
                field.show_inherited(inherited.get(name, field.threshold.default))
        for name, value in self.instance.thresholds.items():
            self.initial.setdefault(name, THRESHOLDS[name].format(value))

    def inherited(self) -> dict[str, Value]:
        """The values that blank inputs inherit, where they differ from the built-in ones."""
        return {}

    def clean(self) -> dict[str, Any] | None:
        typed = {name: self.cleaned_data[name] for name in THRESHOLDS if name in self.cleaned_data}
        stored = self.instance.thresholds
        kept = {n for n in typed.keys() & stored if self[n].data == THRESHOLDS[n].format(stored[n])}
        merged = stored | {name: value for name, value in typed.items() if name not in kept}
        self.instance.thresholds = {name: value for name, value in merged.items() if value != ""}
        return super().clean()


class DefaultsForm(_ThresholdsForm, _threshold_fields(THRESHOLDS)):  # type: ignore[misc]
    class Meta:
        model = Defaults
        fields: list[str] = []


class OverrideForm(_ThresholdsForm, _threshold_fields(OVERRIDABLE)):  # type: ignore[misc]
    """Once it is valid, `instance` is ready for `issues.preview`."""

    severity = forms.ChoiceField(
        choices=[("", "As each problem has it"), *Severity.choices],
        required=False,
        help_text="Replaces the severity of these tasks' problems.",
    )
    hosts = HostsField(
        required=False,
        help_text="Which hosts must each run these tasks: auto to learn them, any if it does not "
        "matter which host runs them, or their names, such as web-1, web-2.",
    )

    class Meta:
        model = Override
        fields = ["task", "service", "environment", "enabled", "severity", "runbook", "cost_center"]
        fields += ["objective", "hosts", "inherits"]
        help_texts = {
            "runbook": "A URL, shown in every message and page about these tasks' problems.",
            "cost_center": "For runs that name none.",
        }

    def inherited(self) -> dict[str, Value]:
        defaults = Defaults.objects.values_list("thresholds", flat=True).first() or {}
        return {**defaults, **inherited_thresholds(self.instance)}


def _choice_with_default(model: Any, name: str) -> forms.Field:
    """A select that a request may leave out, which then means the field's default."""
    field = model._meta.get_field(name)
    return forms.TypedChoiceField(
        choices=field.choices, required=False, empty_value=field.default, help_text=field.help_text
    )


class ReportKeyForm(forms.ModelForm):
    access = _choice_with_default(ReportKey, "access")

    def clean(self) -> None:
        super().clean()
        if not self.errors:
            check_key(ReportKey(**self.cleaned_data), Owners.load())


class TaskForm(RefusesStale, forms.ModelForm):
    """Edits a task. Fields that the person did not touch keep whatever jobs last reported."""

    access: Access
    """The admin page sets it."""
    reported_fields = (*SCHEDULE_FIELDS, "scheduler")

    tags = LinesField(required=False, help_text="One a line. Search and rules can use them.")
    description = ParagraphsField(required=False, help_text="Plain text, shown on its page.")
    schedule = forms.CharField(
        required=False,
        max_length=500,
        widget=forms.Textarea(attrs={"rows": 2, "cols": 40}),
        help_text="Cron, such as 30 2 * * *, or systemd OnCalendar. "
        "With no schedule and no period, the job's own reports may set them.",
    )
    every = DurationField(
        required=False, help_text="Instead of a schedule: a period from its last run, such as 15m."
    )
    timezone = forms.CharField(
        label="Time zone", required=False, help_text="An IANA name, such as Europe/Berlin."
    )
    dialect = forms.ChoiceField(
        choices=[(name, name) for name in DIALECTS],
        required=False,
        help_text="Whose rules to read a cron schedule by.",
    )
    after = LinesField(
        label="Runs after",
        required=False,
        help_text="The tasks whose output it needs, one a line: name, or service/name.",
    )
    completion_url = MaskedURLField(
        label="Completion URL",
        required=False,
        help_text="Asked whether the run {run_id} was committed: 200 means yes, 404 means no.",
    )
    without_keyword = _choice_with_default(Task, "without_keyword")

    class Meta:
        model = Task
        fields = ["service", "name", *SCHEDULE_FIELDS, "scheduler", "slug", "uuid"]
        fields += ["completion_url", "tags", "description", "after", *FILTER_FIELDS]
        labels = {"uuid": "UUID"}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if "after" in self.fields and (task := self.instance).after:
            self.initial["after"] = visible_references(self.access, task.key, task.after)

    def clean(self) -> dict[str, Any] | None:
        data, task = self.cleaned_data, self.instance
        edited = {name for name in self.changed_data if not is_untouched(self[name])}
        edited = edited if task.pk else set(self.fields)
        if edited & set(SCHEDULE_FIELDS) and data.keys() >= set(SCHEDULE_FIELDS):
            typed = {name: data[name] for name in SCHEDULE_FIELDS}
            try:
                declare_schedule(task, **typed, by=Origin.PERSON, now=clock.now().timestamp())
            except ScheduleError as error:
                self.add_error(error.field, str(error))
        for name in data.keys() & set(self.reported_fields):
            if name in SCHEDULE_FIELDS or name not in edited:
                data[name] = getattr(task, name)
        if "after" in data and (task.pk or data.keys() >= {"service", "name"}):
            self._clean_references(data["after"])
        if task.pk is None:
            task.origin = Origin.PERSON
            service_id = getattr(data.get("service"), "pk", None)
            namesakes = Task.objects.filter(service=service_id, is_queue=False)
            if namesakes.filter(name=data.get("name")).exists():
                self.add_error("name", "Another task of this service has this name.")
        if "service" in self.errors:
            # Django's autocomplete widget would look the bad value up as an id, and crash.
            self.data = {name: value for name, value in self.data.items() if name != "service"}
        return super().clean()

    def _clean_references(self, typed: list[str]) -> None:
        data, task = self.cleaned_data, copy(self.instance)
        if task.pk is None:
            task.service, task.name = data["service"], data["name"]
        try:
            validate_references(typed := list(dict.fromkeys(typed)))
            data["after"] = task.after = references_to_store(self.access, task, typed)
            refuse_cycles([task])
        except forms.ValidationError as error:
            self.add_error("after", error)
        except DependencyCycle as cycle:
            self.add_error("after", capfirst(cycle_in_words(self.access, cycle)))

    def validate_unique(self) -> None:
        """Replaces Django's check, which would refuse the UUID of a retired task."""
        try:
            claim_ping_names([self.instance])
        except PingNameTaken as error:
            self.add_error(error.field, capfirst(str(error)))
