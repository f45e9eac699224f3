"""Figures, moments and jobs' text as pages show them."""

from datetime import UTC, datetime
from decimal import Decimal

import pytest
from django.contrib.admin.utils import display_for_value
from django.template import Context, Template
from django.utils import timezone

from truant.runs import fields
from truant.runs.output import reached_limit
from truant.runs.protocols.pings import _masked_end
from truant.terminal import as_seen


def shown(filters, value):
    return Template("{% load formats %}{{ value|" + filters + " }}").render(
        Context({"value": value})
    )


@pytest.mark.parametrize(
    ("filters", "value", "text", "exact"),
    [
        ("duration", 0, "0s", None),
        ("duration", 0.0004, "0.4ms", None),
        ("duration", -0.000_012, "-0.012ms", None),
        ("duration", 0.34, "340ms", None),
        ("duration", 0.9996, "1s", "0.9996 s"),
        ("duration", 0.1 + 4.1, "4.2s", None),
        ("duration", 88_140, "1d 29m", None),
        ("duration", Decimal("88141.5"), "1d 29m", "88,141.5 s"),
        ("duration", None, "–", None),
        ("number", Decimal("0.007"), "0.007", None),
        ("number", 0.1 + 0.2, "0.3", None),
        ("number", 1.23e-9, "0.0000000012", "0.00000000123"),
        ("number", Decimal("12345.678"), "12,345.68", "12,345.678"),
        ("number", 2**53 + 1, "9,007,199,254,740,993", None),
        ("metric:'ratio'", 0.99999, "1", "0.99999"),
        ("percentage", 1e-6, "&lt;0.01%", None),
        ("percentage", 0, "0%", None),
    ],
)
def test_only_zero_reads_0_and_a_rounded_figure_offers_the_exact_one(filters, value, text, exact):
    rounded = f'<span class="rounded" tabindex="-1" title="{exact}">{text}</span>'
    assert shown(filters, value) == (rounded if exact else text)


@pytest.mark.parametrize(
    ("zone", "end"),
    [("UTC", "00:00:00 UTC"), ("Europe/Berlin", "01:00:00 CET"), ("Asia/Dubai", "04:00:00 UTC+04")],
)
def test_a_moment_names_its_zone(zone, end):
    with timezone.override(zone):
        assert shown("moment", "2021-01-05T00:00:00Z").endswith(f">5 Jan 2021 {end}</time>")


def test_a_moment_in_the_admin_names_its_zone():
    with timezone.override("Europe/Berlin"):
        text = display_for_value(datetime(2021, 1, 5, tzinfo=UTC), "-")
    assert text == "5 Jan 2021 01:00 CET"


@pytest.mark.parametrize(
    ("written", "seen"),
    [
        ("\x1b[1;31mred\x1b[0m\r\n\n\tnext\r\n", "red\n\n\tnext"),
        ("10%\r50%\r100%\r\x1b[K\nall\x07done", "100%\nall done"),
        ("10%\x1b[2K\x1b[1G100%", "100%"),
        ("copying |\b/\b-\bok", "copying ok"),
        ("\b\bat 10%\b\b\b20%\b\b\b", "at 20%"),
        ("\x1b]0;title\x07\x1b(Btext\x1b[", "text"),
    ],
)
def test_output_reads_as_a_terminal_showed_it(written, seen):
    assert as_seen(written) == seen


@pytest.mark.parametrize("store", [fields.free_text, lambda text: _masked_end(text.encode())])
@pytest.mark.parametrize("line", ["plain\n", "€", "x" * 900 + " password=a-long-secret-value\n"])
def test_text_that_was_cut_is_told_from_text_that_was_not(store, line):
    assert reached_limit(store(line * (30_000 // len(line))))
    assert not reached_limit(store(line * (3000 // len(line))))
