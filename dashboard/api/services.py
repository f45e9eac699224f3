"""Actions on whole services, which the API knows by name."""

from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone
from ninja import Router
from ninja.errors import HttpError
from pydantic import Field

from dashboard.api.frame.auth import ResponderToken
from dashboard.api.frame.values import Shape, Text
from dashboard.server.gate import access_of, actor_of
from issues.retirement import retire_services
from scanner.evaluation.refused_reports import dismiss_refusals
from truant.accounts.access import Access
from truant.accounts.models import Role
from truant.catalog.models import MAX_ENVIRONMENT_NAME, MAX_SERVICE_NAME, Service
from truant.catalog.operations import unretire_services

router = Router(tags=["services"])


class ServiceName(Shape):
    service: Text = Field(min_length=1, max_length=MAX_SERVICE_NAME)


class NamedServices(ServiceName):
    environment: Text | None = Field(None, min_length=1, max_length=MAX_ENVIRONMENT_NAME)
    """Left out, all of them."""

    def rows(self, access: Access) -> QuerySet[Service]:
        """Those that the caller asks to change."""
        services = access.visible(Service.objects.filter(name=self.service))
        if self.environment:
            services = services.filter(environment=self.environment)
        if not services.exists():
            where = f' in the environment "{self.environment}"' if self.environment else ""
            raise HttpError(404, f'There is no service "{self.service}"{where}.')
        access.require(Role.RESPONDER, self.service)
        return services


class Changed(Shape):
    changed: int
    """In how many environments. Those that were already so are not counted."""


@router.post("/retire", response=Changed, auth=ResponderToken())
def retire(request: HttpRequest, body: NamedServices) -> dict[str, int]:
    """Stops judging it and its tasks, and resolves their issues quietly."""
    services = body.rows(access_of(request))
    return {"changed": retire_services(services, timezone.now(), actor_of(request))}


@router.post("/unretire", response=Changed, auth=ResponderToken())
def unretire(request: HttpRequest, body: NamedServices) -> dict[str, int]:
    """Judges it again, with the tasks that were retired with it."""
    return {
        "changed": unretire_services(
            body.rows(access_of(request)), timezone.now(), actor_of(request)
        )
    }


class Dismissed(Shape):
    dismissed: int
    """How many task names the refused reports were about."""


@router.post("/refusals/dismiss", response=Dismissed, auth=ResponderToken())
def dismiss(request: HttpRequest, body: ServiceName) -> dict[str, int]:
    """Ends the blind spot for its refused reports, until another is refused."""
    access = access_of(request)
    if not access.may(Role.VIEWER, body.service):
        return {"dismissed": 0}  # As for a name that does not exist.
    access.require(Role.RESPONDER, body.service)
    return {"dismissed": dismiss_refusals(body.service)}
