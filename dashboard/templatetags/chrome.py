"""The small pieces that pages are built from: icons, badges, labels and boxes to copy from."""

from functools import lru_cache
from urllib.parse import urlencode

from django import template
from django.http import HttpRequest
from django.template.loader import render_to_string
from django.templatetags.static import static
from django.utils.html import format_html

from dashboard.server.gate import access_of
from issues.models import Issue, Status
from truant.catalog.models import Team
from truant.judge.kinds import Kind

register = template.Library()

# Each state has a shape as well as a colour. One that is not listed is drawn as unknown.
_LOOKS = {
    **dict.fromkeys(["critical", "problem", "failed"], ("bad", "cross")),
    **dict.fromkeys(["warning", "lost", "missed"], ("warn", "alert")),
    **dict.fromkeys(["ok", "succeeded", "resolved"], ("good", "check")),
    **dict.fromkeys(["open", "info"], ("accent", "dot")),
    **dict.fromkeys(["ignored", "disabled", "retired"], ("plain", "slash")),
    **dict.fromkeys(["assigned", "unassigned"], ("plain", "person")),
    "acknowledged": ("accent", "eye"),
    "unacknowledged": ("plain", "undo"),
    "running": ("accent", "play"),
    "skipped": ("plain", "skip"),
    "snoozed": ("plain", "moon"),
    "waiting": ("plain", "clock"),
}
_UNKNOWN = ("plain", "question")


@register.simple_tag
@lru_cache(maxsize=100)
def icon(name: str) -> str:
    """One of the symbols in static/icons.svg."""
    svg = '<svg class="icon" aria-hidden="true"><use href="{}#{}"/></svg>'
    return format_html(svg, static("icons.svg"), name)


@register.simple_tag
def badge(state: str, label: str = "") -> str:
    """A status, severity, health or run state, as a shape and a word."""
    tone, shape = _LOOKS.get(state, _UNKNOWN)
    text = label or state.capitalize()
    return format_html('<span class="badge {}">{}{}</span>', tone, icon(shape), text)


@register.simple_tag
def issue_badge(issue: Issue) -> str:
    """For a row with room for one badge: an open issue's severity, or else its status."""
    return badge(issue.severity if issue.status == Status.OPEN else issue.status)


@register.simple_tag
def mark(state: str, label: str = "") -> str:
    """The shape alone. Its word is there on hover and for screen readers."""
    tone, shape = _LOOKS.get(state, _UNKNOWN)
    html = '<span class="mark {0}" role="img" aria-label="{1}" title="{1}">{2}</span>'
    return format_html(html, tone, label or state.capitalize(), icon(shape))


@register.simple_tag
def service_link(name: str, environment: str) -> str:
    """For a row that has only its service's name. The list of services leads on to its page."""
    query = urlencode({"service": name, "environment": environment})
    return format_html('<a class="service" href="/services/?{}">{}</a>', query, name)


@register.simple_block_tag
def paste(content: str, element_id: str, is_previewed: bool = False) -> str:
    """A box of text with a Copy button. A previewed one is redrawn as its form is filled in."""
    context = {"text": content, "id": element_id, "is_previewed": is_previewed}
    return render_to_string("parts/paste.html", context)


@register.filter
def team_of(service: str, request: HttpRequest) -> Team | None:
    """For a row that has only its service's name."""
    return access_of(request).team_of(service)


@register.filter
def after_dot(team: Team | str | None) -> str:
    """Ends a line that names a service with its team, if it has one."""
    return f" · team {team}" if team else ""


@register.filter
def kind_label(kind: str) -> str:
    return Kind(kind).label
