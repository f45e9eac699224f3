"""Moments, figures and jobs' text as pages show them. A moment is a datetime or Unix seconds."""

from collections.abc import Mapping
from datetime import datetime
from decimal import Context, Decimal
from typing import Literal

from django import template
from django.utils import timezone
from django.utils.html import format_html, format_html_join

from truant.judge.durations import duration_in_words, format_duration
from truant.judge.metrics.names import DURATION, value_in_words
from truant.judge.record.outcomes import percentage
from truant.judge.times import as_datetime, iso
from truant.runs.output import reached_limit
from truant.terminal import as_seen

register = template.Library()
Moment = datetime | float | str | None
# A template passes "" for a variable that is missing.
Figure = float | Decimal | Literal[""] | None
NOTHING = "–"
# In a float that a job sent, further digits are noise.
FIFTEEN_DIGITS = Context(prec=15)


@register.filter
def moment(value: Moment) -> str:
    """ "1 Mar 02:00:04 CET" in the viewer's zone, with the exact value on hover."""
    if not value:
        return NOTHING
    local = _local(value)
    year = "" if local.year == timezone.localtime().year else f" {local.year}"
    return _time(local, f"{local.day} {local:%b}{year} {local:%H:%M:%S} {zone_abbreviation(local)}")


@register.filter
def minute(value: datetime) -> str:
    """Plain text, for a time that someone chose: "Mon 4 Jan 09:00 CET" in the viewer's zone."""
    local = _local(value)
    year = "" if local.year == timezone.localtime().year else f" {local.year}"
    return f"{local:%a} {local.day} {local:%b}{year} {local:%H:%M} {zone_abbreviation(local)}"


@register.filter
def ago(value: Moment) -> str:
    """ "2 hours ago" or "in 5 minutes", with the exact value on hover."""
    if not value:
        return NOTHING
    local = _local(value)
    age = timezone.now().timestamp() - local.timestamp()
    words = duration_in_words(abs(age) // 60 * 60 or abs(age))
    return _time(
        local, "just now" if abs(age) < 1 else f"{words} ago" if age > 0 else f"in {words}"
    )


@register.filter
def exact(value: datetime | float | str) -> str:
    """Plain text: the viewer's time with its zone, then UTC."""
    local = _local(value)
    return (
        f"{local:%a} {local.day} {local:%b %Y %H:%M:%S} {zone_abbreviation(local)} ({iso(local)})"
    )


register.filter("utc_text", iso)
register.filter(percentage)
register.filter(as_seen)
register.filter(reached_limit)


def duration(seconds: Figure) -> str:
    """Plain text, short enough for a table: "340ms", "4.2s", "1h 30m", "1d 29m"."""
    if seconds is None or isinstance(seconds, str):
        return NOTHING
    if (shown := _rounded_seconds(float(seconds))) < 0:
        return f"-{duration(-shown)}"
    if 0 < shown < 1:
        return f"{number(shown * 1000)}ms"
    return "".join(f"{c} " if c.isalpha() else c for c in format_duration(shown)).strip()


def number(value: Figure) -> str:
    """Plain text: "12,345", "12,345.68" for a fraction, and "0.0073" for a small one."""
    if value is None or isinstance(value, str):
        return NOTHING
    if value == int(value):
        return f"{int(value):,}"
    if abs(float(value)) < 0.1:
        return f"{Decimal(f'{float(value):.2g}'):f}"
    return f"{value:,.2f}".rstrip("0").rstrip(".")


def metric(value: float, name: str) -> str:
    return duration(value) if name == DURATION else value_in_words(name, value)


@register.filter(name="duration")
def duration_with_exact(seconds: Figure) -> str:
    """Markup, so not for an attribute. A rounded duration offers its exact seconds."""
    if seconds is None or isinstance(seconds, str):
        return NOTHING
    # Finer digits are only what is left over from subtracting moments as floats.
    measured = round(float(seconds), 6 if -1 < seconds < 1 else 3)
    if _rounded_seconds(measured) == measured:
        return duration(measured)
    return _rounded(duration(measured), f"{_every_digit(measured)} s")


@register.filter(name="number")
def number_with_exact(value: Figure) -> str:
    """Markup, so not for an attribute. A rounded number offers its exact value."""
    if value is None or isinstance(value, str) or value == int(value):
        return number(value)
    return _rounded(number(value), _every_digit(value))


@register.filter(name="metric")
def metric_with_exact(value: float, name: str) -> str:
    if name == DURATION:
        return duration_with_exact(value)
    return _rounded(metric(value, name), _every_digit(value))


@register.filter
def last_line(written: str) -> str:
    return as_seen(written).rstrip().rpartition("\n")[2]


@register.filter
def pairs(values: Mapping[str, object]) -> list[tuple[str, object]]:
    """In a template, `values.items` would give the value of a key that is named "items"."""
    return list(values.items())


@register.filter
def with_code(text: str) -> str:
    """Sets what stands in backticks as code."""
    parts = enumerate(text.split("`"))
    marked = (format_html("<code>{}</code>", part) if n % 2 else part for n, part in parts)
    return format_html_join("", "{}", zip(marked))


def _rounded_seconds(seconds: float) -> float:
    size = abs(seconds)
    if size < 0.01:
        return float(f"{seconds:.2g}")
    if size < 3600:
        return round(seconds, 3 if size < 1 else 1 if size < 10 else 0)
    return round(seconds / 60) * 60


def _every_digit(value: float | Decimal) -> str:
    if value == int(value):
        return number(value)
    return f"{Decimal(str(value)).normalize(FIFTEEN_DIGITS):,f}"


def _rounded(shown: str, in_full: str) -> str:
    """A phone has no hover. There a tap gives the focus, and the style sheet shows the title."""
    if shown == in_full:
        return shown
    return format_html('<span class="rounded" tabindex="-1" title="{}">{}</span>', in_full, shown)


def _local(value: datetime | float | str) -> datetime:
    parsed = datetime.fromisoformat(value) if isinstance(value, str) else value
    return timezone.localtime(as_datetime(parsed))


def zone_abbreviation(local: datetime) -> str:
    """Many zones have no abbreviation, and a bare "+04" would not be read as a zone."""
    name = f"{local:%Z}"
    return f"UTC{name}" if name.startswith(("+", "-")) else name


def _time(local: datetime, text: str) -> str:
    return format_html('<time datetime="{}" title="{}">{}</time>', iso(local), exact(local), text)
