"""Forms for the defaults and an override, shared by the admin and the dashboard."""

import re
from collections.abc import Iterable
from typing import Any

from django import forms
from django.forms.forms import DeclarativeFieldsMetaclass
from django.utils.html import escape
from django.utils.text import capfirst

from dashboard.forms.stale import RefusesStale
from truant.catalog.models import Defaults, Override, Severity
from truant.catalog.task_overrides import inherited_thresholds
from truant.judge.hosts import ANY, AUTO, Hosts, hosts_in_words, parse_hosts
from truant.judge.thresholds import THRESHOLDS, Threshold, Unit, Value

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
