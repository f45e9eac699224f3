"""The paths of Healthchecks' management API."""

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.urls import path
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_safe

from dashboard.checks_api import calls
from dashboard.checks_api.frame import view_of
from truant.catalog.keys import working_keys


@login_not_required
@csrf_exempt
@never_cache
@require_safe
def _status(request: HttpRequest, version: int) -> HttpResponse:
    """Needs no key, and says only that the database answers. If it does not, this is a 500."""
    working_keys().exists()
    return HttpResponse("OK")


urlpatterns = [
    path("checks/", view_of(GET=calls.list_checks, POST=calls.create_check)),
    path(
        "checks/<code>",
        view_of(GET=calls.get_check, POST=calls.update_check, DELETE=calls.delete_check),
    ),
    path("checks/<code>/pause", view_of(POST=calls.pause_check)),
    path("checks/<code>/resume", view_of(POST=calls.resume_check)),
    path("checks/<code>/pings/", view_of(GET=calls.list_pings)),
    path("checks/<code>/pings/<int:number>/body", view_of(GET=calls.get_ping_body)),
    path("checks/<code>/flips/", view_of(GET=calls.list_flips)),
    path("channels/", view_of(GET=calls.list_channels)),
    path("status/", _status),
]
