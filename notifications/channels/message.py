"""A message as it waits in a delivery, and its plain text."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any

from django.utils import timezone

from notifications.channels.styles import PLAIN, Style

LISTED = 20
"""How many issues a message lists. It counts the rest and links to them."""
_SHORTEST_OUTPUT = 30
_LATE = timedelta(minutes=5)
# Line breaks, other controls, and the marks that reverse the direction of what follows.
_NOT_TEXT = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]+")

_NOTICE = "truant:"


def incident_of(topic: str) -> str:
    """The key of the incident for a notice about Truant itself. An issue's is its fingerprint."""
    return _NOTICE + topic


def one_line(text: str) -> str:
    return _NOT_TEXT.sub(" ", text)


def without_middle(line: str, longest: int) -> str:
    half = longest // 2
    return line if len(line) <= longest else f"{line[: half - 1]}…{line[-half:]}"


def last_lines(text: str, longest: int) -> str:
    """As many whole lines from the end as fit. If not even the last does, its two ends."""
    if len(text) <= longest:
        return text
    if whole := text[-longest - 1 :].partition("\n")[2]:
        return whole
    return without_middle(text.rpartition("\n")[2], longest) if longest >= _SHORTEST_OUTPUT else ""


@dataclass(frozen=True, slots=True)
class Item:
    """One issue's part of a message."""

    severity: str
    label: str
    subject: str
    seen: str
    url: str
    expected: str = ""
    runbook: str = ""
    acknowledge_url: str = ""
    team: str = ""
    """The team that owns the service, if any."""
    # The cause, in words. Whatever is not known is blank.
    host: str = ""
    exit_code: str = ""
    duration: str = ""
    last_success: str = ""
    output: str = ""
    """The error and the last lines of output. The only field that may have several lines."""
    run_url: str = ""
    is_earlier_run: bool = False
    """The host and the link are those of the last run before the problem, as with a miss."""

    def to_json(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__slots__}

    @property
    def heading(self) -> str:
        return f"{self.label}: {self.subject}"

    @property
    def host_label(self) -> str:
        return "Last ran on" if self.is_earlier_run else "Host"

    @property
    def facts(self) -> dict[str, str]:
        """The team, and the short parts of the cause that are known, by their labels."""
        facts = {
            "Team": self.team,
            self.host_label: self.host,
            "Exit code": self.exit_code,
            "Duration": self.duration,
            "Last success": self.last_success,
        }
        return {label: value for label, value in facts.items() if value}

    @property
    def links(self) -> dict[str, str]:
        """Those that it has besides `url`, by their labels."""
        links = {
            "Acknowledge": self.acknowledge_url,
            "Last run" if self.is_earlier_run else "Run": self.run_url,
            "Runbook": self.runbook,
        }
        return {label: url for label, url in links.items() if url}

    def with_less_output(self, longest: int) -> "Item":
        return replace(self, output=last_lines(self.output, longest)) if self.output else self

    def text(self, style: Style = PLAIN, headed: bool = True) -> str:
        lines = [
            style.escape(self.heading) if headed else "",
            style.escape(f"{self.seen}."),
            style.escape(" · ".join(f"{label}: {fact}" for label, fact in self.facts.items())),
            self.output and style.quote(self.output),
            self.expected and style.escape(f"Expected: {self.expected}."),
            *(style.link(label, url) for label, url in self.links.items()),
            style.link("Details", self.url),
        ]
        return style.line_break.join(filter(None, lines))


@dataclass(frozen=True, slots=True)
class Message:
    severity: str
    title: str
    url: str
    at: str
    """When it was written. Ages in its text, such as "3 minutes ago", count from this."""
    lead: str = ""
    items: tuple[Item, ...] = ()
    total: int = 0
    """How many issues it is about. `items` holds at most `LISTED` of them."""
    thread: str = ""
    """Mail programs group the emails that share this value."""
    incident: str = ""
    """For a pager, the key of the incident that this message opens or closes."""
    closes: bool = False
    acknowledged_by: str = ""
    """If not blank, this message acknowledges the incident on a pager, in this person's name."""
    open_severity: str = ""
    """For Alertmanager, the severity of the alert that this message ends or replaces."""
    labels: dict[str, str] = field(default_factory=dict)
    """The service, environment, team, task and kind of its worst issue. Blank ones are left out."""
    html: str = ""
    """A ready-made HTML body, as for the digest. `lead` then holds the whole plain text."""
    events: list[dict[str, Any]] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in self.__slots__}
        return fields | {"items": [item.to_json() for item in self.items]}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Message":
        return replace(cls(**stored), items=tuple(Item(**item) for item in stored["items"]))

    @property
    def topic(self) -> str:
        """For a notice, what `incident_of` was given."""
        return self.incident.removeprefix(_NOTICE)

    @property
    def more(self) -> int:
        return self.total - len(self.items)

    def marked_if_late(self) -> "Message":
        """Say when a late message was written: ages such as "3 minutes ago" count from then."""
        written = datetime.fromisoformat(self.at)
        if timezone.now() - written < _LATE:
            return self
        lead = f"Delayed: this is as of {written:%d %b, %H:%M} UTC. {self.lead}".rstrip()
        return replace(self, lead=lead)

    def shortened(self) -> "Message":
        """A copy with only the title and the link."""
        return replace(self, lead="", items=(), total=0, html="", events=[])

    def text(self, style: Style = PLAIN) -> str:
        parts = [style.escape(self.lead)]
        for item in self.items:
            repeats_title = style.under_title and self.title.endswith(item.heading)
            parts.append(item.text(style, headed=not repeats_title))
        if self.items and self.more:
            parts.append(style.link(f"And {self.more:,} more", self.url))
        elif not self.items and not self.html:
            parts.append(style.link("Details", self.url))
        return "\n\n".join(filter(None, parts))

    def text_that_fits(self, fits: Callable[[str], bool], style: Style) -> str:
        """The fullest text that fits, with no link cut in two. Output shrinks before all else."""

        def text_with(items: Iterable[Item]) -> str:
            return replace(self, items=tuple(items)).text(style)

        def text_with_output(longest: int) -> str:
            return text_with(item.with_less_output(longest) for item in self.items)

        if fits(text := self.text(style)):
            return text
        lengths = range(max((len(item.output) for item in self.items), default=0))
        if too_long := bisect_left(lengths, True, key=lambda n: not fits(text_with_output(n))):
            return text_with_output(too_long - 1)
        for items in _ever_less([item.with_less_output(0) for item in self.items]):
            if fits(text := text_with(items)):
                return text
        return self.shortened().text(style)


def _ever_less(items: list[Item]) -> Iterator[list[Item]]:
    """Fewer and fewer items, then less and less of the first, then none."""
    for count in range(len(items), 0, -1):
        yield items[:count]
    for item in items[:1]:
        yield [item := replace(item, expected="", duration="", last_success="")]
        yield [item := replace(item, run_url="", acknowledge_url="")]
        yield [item := replace(item, host="", exit_code="")]
        yield [replace(item, runbook="")]
    yield []
