"""Form fields that several apps share: durations as people type them, and write-only secrets."""

from collections.abc import Mapping
from typing import Any

from django import forms
from django.utils.html import format_html
from django.utils.safestring import SafeString

from dashboard.server.sealing import seal, unseal
from truant.catalog.secret_urls import MASK, mask_url
from truant.judge.durations import format_duration, parse_duration


class DurationField(forms.Field):
    """Typed as `15m`, cleaned to seconds. Blank is None."""

    widget = forms.TextInput(attrs={"size": 10, "autocomplete": "off"})

    def to_python(self, value: object) -> float | None:
        if value is None or not str(value).strip():
            return None
        try:
            return parse_duration(value)
        except ValueError as error:
            raise forms.ValidationError(str(error), code="invalid") from None

    def prepare_value(self, value: object) -> object:
        return format_duration(value) if isinstance(value, int | float) else value


class LinesField(forms.Field):
    """Typed one a line, cleaned to a list."""

    widget = forms.Textarea(attrs={"rows": 3, "spellcheck": "false", "autocapitalize": "off"})

    def to_python(self, value: Any) -> list[str]:
        return [line.strip() for line in (value or "").splitlines() if line.strip()]

    def prepare_value(self, value: object) -> object:
        return "\n".join(value) if isinstance(value, list) else value


class ParagraphsField(forms.CharField):
    """Browsers send each line break as two characters, which would look like an edit."""

    widget = forms.Textarea(attrs={"rows": 3})

    def to_python(self, value: Any) -> str:
        return (super().to_python(value) or "").replace("\r\n", "\n")


def _carry(name: str, typed: str) -> SafeString:
    """A refused form cannot show a secret that was typed, so it carries it encrypted."""
    return format_html('<input type="hidden" name="{}-typed" value="{}">', name, seal(typed, name))


def _carried(data: Mapping[str, Any], name: str) -> str | None:
    sealed = data.get(f"{name}-typed")
    return unseal(sealed, name) if sealed else None


class SecretInput(forms.Widget):
    """An input that is always empty, and a box to clear what is stored.

    Its value is the typed text, None for "keep", or "" for "clear".
    """

    def __init__(self, attrs: dict[str, Any] | None = None, *, lines: int = 1) -> None:
        super().__init__(attrs)
        self.lines = lines
        self.is_set = False
        self.typed: str | None = None

    def use_required_attribute(self, initial: object) -> bool:
        return not (initial or self.typed)

    def value_from_datadict(self, data: Mapping[str, Any], files: Any, name: str) -> str | None:
        typed = str(data.get(name) or "").strip()
        return typed or ("" if data.get(f"{name}-clear") else _carried(data, name))

    def value_omitted_from_data(self, data: Mapping[str, Any], files: Any, name: str) -> bool:
        return False

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        hint = "Stored. Leave blank to keep it" if self.is_set else ""
        hint = "Kept. Type it again only to change it" if self.typed else hint
        own = {"placeholder": hint, "autocomplete": "new-password", **self.attrs}
        entry = (
            forms.PasswordInput(own)
            if self.lines == 1
            else forms.Textarea({**own, "rows": self.lines, "autocomplete": "off"})
        )
        html = entry.render(name, None, attrs, renderer)
        html += _carry(name, self.typed) if self.typed else SafeString()
        if self.is_required or not (self.is_set or self.typed):
            return html
        box = forms.CheckboxInput().render(f"{name}-clear", self.typed == "", None, renderer)
        return format_html('{} <label class="clear-secret">{} Clear</label>', html, box)


class _BoundSecret(forms.BoundField):
    """Falls back to the stored secret when none was typed, and keeps both out of the page."""

    @property
    def typed(self) -> str | None:
        return super().data

    @property
    def data(self) -> Any:
        return self.initial if self.typed is None else self.typed

    def value(self) -> None:
        return None

    def as_widget(self, *args: Any, **kwargs: Any) -> SafeString:
        widget: Any = self.field.widget
        widget.is_set, widget.typed = bool(self.initial), self.typed
        return super().as_widget(*args, **kwargs)


class SecretField(forms.CharField):
    """Never rendered. Blank keeps the stored value (the form's initial one); a box clears it."""

    widget = SecretInput
    bound_field_class = _BoundSecret

    def untouched_inputs(self, name: str, stored: Any) -> dict[str, str]:
        return {name: "", f"{name}-clear": "", f"{name}-typed": ""}


class HeadersField(SecretField):
    """HTTP headers, typed one a line and cleaned to a dict."""

    widget = SecretInput(lines=3)  # type: ignore[assignment]

    def to_python(self, value: Any) -> Any:
        if isinstance(value, dict):
            return value
        lines = [line.partition(":") for line in (value or "").splitlines() if line.strip()]
        if not all(colon for _, colon, _ in lines):
            raise forms.ValidationError("Write one header a line, like Name: value.")
        if len({name.strip().lower() for name, _, _ in lines}) < len(lines):
            raise forms.ValidationError("Write each header once, with commas between its values.")
        return {name.strip(): text.strip() for name, _, text in lines}


class _BoundMaskedURL(forms.BoundField):
    @property
    def data(self) -> Any:
        typed = super().data
        shown = _carried(self.form.data, self.html_name) or self.initial
        return shown if shown and (typed or "").strip() == mask_url(shown) else typed

    def value(self) -> str:
        return mask_url(super().value() or "")

    def as_widget(self, *args: Any, **kwargs: Any) -> SafeString:
        html = super().as_widget(*args, **kwargs)
        is_new = self.data and self.data != self.initial
        return html + _carry(self.html_name, self.data) if is_new else html


class MaskedURLField(forms.CharField):
    """Shown without its credentials, path and query. Left as shown, it keeps the stored URL."""

    widget = forms.TextInput(attrs={"class": "vURLField", "autocomplete": "off"})
    bound_field_class = _BoundMaskedURL

    def untouched_inputs(self, name: str, stored: Any) -> dict[str, str]:
        return {name: mask_url(stored or ""), f"{name}-typed": ""}

    def validate(self, value: str) -> None:
        super().validate(value)
        if MASK in value:
            raise forms.ValidationError(f"Type the whole URL, with the part shown as {MASK}.")
