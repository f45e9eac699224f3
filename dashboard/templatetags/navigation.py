"""The links to the dashboard's sections, on every page."""

from typing import Any

from django import template
from django.http import HttpRequest

register = template.Library()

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


@register.inclusion_tag("parts/navigation.html")
def navigation(request: HttpRequest, part: str) -> dict[str, Any]:
    path = request.path
    return {
        "sections": [
            (label, shape, address, path == address or path.startswith(under))
            for label, shape, address, under in _SECTIONS[part]
        ]
    }
