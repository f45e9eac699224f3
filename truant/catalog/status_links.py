"""Making, finding and revoking status links. A link's secret is shown once and stored hashed."""

import secrets
from datetime import datetime

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet

from truant.actors import Actor
from truant.catalog.audit.recording import record_added, stamp
from truant.catalog.keys import digest_of
from truant.catalog.models import Service, StatusLink
from truant.catalog.ownership import Owners, steady_owners


def check_link(link: StatusLink, owners: Owners) -> None:
    """Raises ValidationError."""
    if not (link.service or link.team):
        raise ValidationError({"service": "Name the service that the link shows."})
    if link.service and link.team:
        owners.require_owner(link.team, link.service)


@transaction.atomic
def issue_link(link: StatusLink, now: datetime, by: Actor) -> str:
    """Save a new link and return its URL. Raises ValidationError.

    A link to a team's service belongs to that team, whoever makes it. So the team's admins can
    see and revoke it, and it stops working if the service leaves them.
    """
    secret = secrets.token_hex(16)
    link.digest = digest_of(secret)
    with steady_owners() as owners:
        check_link(link, owners)
        link.team = link.team or owners.team_of(link.service)
        link.full_clean()
        link.save()
    record_added([link], now, by)
    return f"{settings.SITE_URL}/status/{secret}/"


def revoke_links(links: QuerySet[StatusLink], now: datetime, by: Actor) -> int:
    """Returns how many of them had not been revoked yet."""
    return stamp(links, "revoked_at", now, by)


def works(link: StatusLink) -> bool:
    """A team's link to a service works only while that team owns the service."""
    if link.revoked_at:
        return False
    is_bound = link.service and link.team_id
    return not is_bound or Owners.load().team_id_of(link.service) == link.team_id


def link_with_secret(secret: str) -> StatusLink | None:
    return StatusLink.objects.select_related("team").filter(digest=digest_of(secret)).first()


def services_shown_by(link: StatusLink) -> QuerySet[Service]:
    scope = {"name": link.service, "environment": link.environment, "team": link.team_id}
    return Service.objects.filter(**{field: value for field, value in scope.items() if value})
