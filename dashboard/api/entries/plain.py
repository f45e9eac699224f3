"""The resources that the shared routes serve as they are: overrides, channels, rules and teams."""

from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from dashboard.api.entries.resource import Resource
from dashboard.api.entries.routes import operation_options, router_of
from dashboard.api.frame.answers import encoded
from dashboard.api.frame.values import Shape
from dashboard.server.gate import actor_of
from provisioning.config.sections.registry import SECTIONS_BY_NAME
from truant.catalog.override_order import Move, move_override

OVERRIDES = Resource(
    SECTIONS_BY_NAME["overrides"],
    "override",
    {"task": "sync:*", "failure_threshold": 3},
    {"missed_after": "10m"},
)
CHANNELS = Resource(
    SECTIONS_BY_NAME["channels"],
    "channel",
    {"name": "ops", "kind": "email", "to": ["ops@example.com"]},
    {"notices": False},
    deleting="Its rules lose it. If messages were waiting, a notice tells the other channels.",
)
RULES = Resource(
    SECTIONS_BY_NAME["rules"],
    "rule",
    {"name": "billing pages", "service": "billing", "channels": ["ops"]},
    {"cooldown": "5m"},
    deleting="A channel that loses its last rule gets nothing more.",
)
TEAMS = Resource(
    SECTIONS_BY_NAME["teams"],
    "team",
    {"name": "payments", "services": ["billing", "pay-*"]},
    {"responders": ["ana"]},
    deleting="The answer is 409 while channels, rules or other things belong to it.",
)
ROUTERS = {one.section.name: router_of(one) for one in (OVERRIDES, CHANNELS, RULES, TEAMS)}


class Destination(Shape):
    to: Move


@ROUTERS["overrides"].post(
    "/{int:id}/move", response=OVERRIDES.answer, **operation_options("move", "override")
)
def move(request: HttpRequest, id: int, body: Destination) -> HttpResponse:
    """Among patterns, the first listed wins. A team's admin moves it among the team's own."""
    override, own = OVERRIDES.find(request, id), OVERRIDES.listed(request)
    move_override(override, body.to, timezone.now(), actor_of(request), own)
    return encoded(OVERRIDES.dump(override))
