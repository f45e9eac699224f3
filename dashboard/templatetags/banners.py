"""The notices at the top of a page: blind spots, maintenance, gaps in the setup, and a demo."""

from typing import Any

from django import template
from django.conf import settings
from django.http import HttpRequest
from django.utils import timezone
from django.utils.html import format_html

from dashboard.server.gate import access_of
from issues.blindness import blind_spots
from notifications.maintenance import open_windows
from notifications.setup_gaps import setup_gaps
from notifications.window_access import visible_windows
from truant.accounts.models import Role
from truant.catalog.models import Service

register = template.Library()

BANNER_SPOTS = 3
BANNER_WINDOWS = 3


@register.simple_tag
def demo_label() -> str:
    """Says which of a demo's data is made up. Any other instance shows nothing."""
    html = '<p class="notice accent"><span><strong>Demo.</strong> {}</span></p>'
    return format_html(html, settings.DEMO_LABEL) if settings.DEMO_LABEL else ""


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
