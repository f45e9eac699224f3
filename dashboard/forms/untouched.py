"""Which fields of a form the person left alone. Those keep their stored values exactly."""

from collections.abc import Iterator
from typing import Any

from django import forms

from dashboard.forms.fields import MaskedURLField, SecretField

Inputs = dict[str, list[str]]
"""What a browser sends for one field, by the name of each of its inputs."""


class KeepsUntouched:
    """For a ModelForm. Showing a value and reading it back may trim, round or split it."""

    def _clean_fields(self: Any) -> None:
        super()._clean_fields()  # type: ignore[misc]
        row = self.instance
        for column in () if row._state.adding else row._meta.concrete_fields:
            name, stored = column.name, column.value_from_object(row)
            is_shown = name in self.cleaned_data and self.initial.get(name) == stored
            if is_shown and not column.is_relation and is_untouched(self[name]):
                self.cleaned_data[name] = stored


def is_untouched(field: forms.BoundField) -> bool:
    shown = shown_inputs(field)
    return sent_inputs(field.form, shown) == shown


def is_secret(field: forms.BoundField) -> bool:
    return isinstance(field.field, SecretField | MaskedURLField)


def shown_inputs(field: forms.BoundField) -> Inputs:
    """What a browser sends if nobody touches the field. It holds no secret."""
    kind: Any = field.field
    value = kind.prepare_value(field.initial)
    if is_secret(field):
        inputs = kind.untouched_inputs(field.html_name, value)
        return {name: _tidy([text]) for name, text in inputs.items()}
    # The admin wraps the widget of a relation in another.
    return dict(_inputs(getattr(kind.widget, "widget", kind.widget), field.html_name, value))


def sent_inputs(form: forms.BaseForm, names: Inputs) -> Inputs:
    several = forms.SelectMultiple()
    values = {name: several.value_from_datadict(form.data, form.files, name) for name in names}
    return {name: _tidy(value) for name, value in values.items()}


def _inputs(widget: Any, name: str, value: Any) -> Iterator[tuple[str, list[str]]]:
    if isinstance(widget, forms.MultiWidget):
        for place, part in enumerate(widget.decompress(value) or ()):
            yield from _inputs(widget.widgets[place], f"{name}_{place}", part)
    elif isinstance(widget, forms.CheckboxInput):
        yield name, ["on"] if value else []
    elif isinstance(widget, forms.TextInput):
        # A browser drops the line breaks from an input of one line.
        yield name, [text.replace("\n", "") for text in _tidy(widget.format_value(value))]
    else:
        yield name, _tidy(widget.format_value(value))


def _tidy(values: Any) -> list[str]:
    listed = values if isinstance(values, list) else [values]
    return sorted(str(value).replace("\r\n", "\n") for value in listed if value)
