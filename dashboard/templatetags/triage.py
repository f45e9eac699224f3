"""What the controls that act on issues need from their templates."""

from datetime import timedelta
from typing import Any

from django import template
from django.utils import timezone

from dashboard.server.gate import access_of
from issues.aspects import stamp_of
from issues.models import Issue
from issues.undo import undoable_by
from scanner.levels import levels_stamp
from truant.accounts.models import Role
from truant.judge.kinds import Kind

register = template.Library()
register.filter(levels_stamp)

_FRESH_FOR = timedelta(seconds=12)
_LONGEST_NAME = 60


@register.filter
def stamped(issue: Issue) -> str:
    """How a form names an issue, so that an action on an outdated view of it can be refused."""
    return f"{issue.pk}:{issue.episode}:{stamp_of(issue)}"


@register.filter
def subject(issue: Issue) -> str:
    """Such as "backup (missed)". A long name keeps its end, where similar names differ."""
    name, half = (issue.task or issue.service).name, _LONGEST_NAME // 2
    short = name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[-half:]}"
    return f"{short} ({Kind(issue.kind).label.lower()})"


@register.filter
def resolved_until(issue: Issue) -> str:
    return Kind(issue.kind).evidence.resolved_until


@register.inclusion_tag("parts/last_action.html", takes_context=True)
def last_action(context: template.Context) -> dict[str, Any]:
    request, now = context["request"], timezone.now()
    if not access_of(request).may_somewhere(Role.RESPONDER):
        return {}
    action = undoable_by(request.user.pk, now).filter(is_undone=False).defer("reversals").first()
    return {
        "action": action,
        "is_fresh": action and now - action.at < _FRESH_FOR,
        # The address of a page that answers a POST cannot be visited again.
        "way_back": context.get("way_back") or request.get_full_path(),
    }
