"""The parts that every page shares: icons, badges, navigation and the banner."""

from functools import lru_cache
from typing import Any
from urllib.parse import urlencode

from django import template
from django.conf import settings
from django.http import HttpRequest
from django.templatetags.static import static
from django.utils import timezone
from django.utils.html import format_html

from dashboard.server.gate import access_of
from issues.blindness import blind_spots
from notifications.maintenance import open_windows
from notifications.setup_gaps import setup_gaps
from notifications.window_access import visible_windows
from truant.accounts.models import Role
from truant.catalog.models import Service, Team
from truant.judge.kinds import Kind

register = template.Library()

BANNER_SPOTS = 3
BANNER_WINDOWS = 3
# Label, icon, address, and the other path that belongs to the section. On a phone, only the main
# sections are in view, and the others are under "More".
_SECTIONS = {
    "main": [
        ("Issues", "inbox", "/", "/issues/"),
        ("Tasks", "clock", "/tasks/", "/tasks/"),
        ("Services", "service", "/services/", "/services/"),
        ("Schedule", "timeline", "/schedule/", "/schedule/"),
        ("Runs", "list", "/runs/", "/runs/"),
    ],
    "more": [
        ("Maintenance", "moon", "/maintenance/", "/maintenance/"),
        ("Reliability", "check", "/reliability/", "/reliability/"),
        ("Costs", "chart", "/costs/", "/costs/"),
        ("Digest", "mail", "/digest/", "/digest/"),
    ],
}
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


@register.simple_tag
def demo_label() -> str:
    """Says which of a demo's data is made up. Any other instance shows nothing."""
    html = '<p class="notice accent"><span><strong>Demo.</strong> {}</span></p>'
    return format_html(html, settings.DEMO_LABEL) if settings.DEMO_LABEL else ""


@register.inclusion_tag("parts/navigation.html")
def navigation(request: HttpRequest, part: str) -> dict[str, Any]:
    path = request.path
    return {
        "sections": [
            (label, shape, address, path == address or path.startswith(under))
            for label, shape, address, under in _SECTIONS[part]
        ]
    }


@register.inclusion_tag("parts/blind_banner.html", takes_context=True)
def blind_banner(context: template.Context) -> dict[str, Any]:
    request = context["request"]
    access = access_of(request)
    spots = blind_spots(timezone.now(), BANNER_SPOTS + 1, access=access)
    refused = [spot.service_id or 0 for spot in spots if spot.can_be_dismissed]
    dismissible = access.rows(Service.objects.filter(pk__in=refused), Role.RESPONDER)
    return {
        "spots": spots[:BANNER_SPOTS],
        "more": len(spots) > BANNER_SPOTS,
        "dismissible": set(dismissible.values_list("pk", flat=True)),
        "request": request,
    }


@register.inclusion_tag("parts/maintenance_banner.html", takes_context=True)
def maintenance_banner(context: template.Context) -> dict[str, Any]:
    access = access_of(request := context["request"])
    ends = dict(open_windows(timezone.now()))
    windows = [
        (window, ends[window], access.may(Role.RESPONDER, window))
        for window in visible_windows(ends, access)
    ]
    return {"first": windows[:BANNER_WINDOWS], "rest": windows[BANNER_WINDOWS:], "request": request}


@register.inclusion_tag("parts/setup_note.html")
def setup_note(request: HttpRequest) -> dict[str, Any]:
    access = access_of(request)
    return {"gaps": setup_gaps(access), "may_fix": access.may_somewhere(Role.ADMIN)}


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
