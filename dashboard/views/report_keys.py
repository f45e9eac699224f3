"""Creating a report key, from the guide to getting started or from a task's page."""

from django.http import HttpRequest
from django.utils import timezone

from dashboard.server.gate import actor_of
from dashboard.views.permissions import ADD_KEY, configuring_access
from truant.accounts.delegation import team_for_key
from truant.catalog.keys import issue_key
from truant.catalog.models import ReportKey


def create_key_for(request: HttpRequest, service: str) -> str:
    """The caller has checked that the user may."""
    team = team_for_key(configuring_access(request, ADD_KEY), service)
    return issue_key(ReportKey(service=service, team=team), timezone.now(), actor_of(request))
