"""Teams: their services and their members."""

from typing import Any

from django.contrib import admin
from django.db.models import Count, QuerySet
from django.http import HttpRequest
from django.utils import timezone
from django.utils.text import Truncator

from dashboard.admin.frame.base import TruantAdmin, folded, refusing
from dashboard.forms.teams import MembersForm, TeamForm
from dashboard.server.admin.site import is_team_admin
from dashboard.server.gate import access_of
from truant.accounts.models import Membership
from truant.accounts.teams import TeamInUse, belongings, delete_teams, save_teams
from truant.catalog.models import Team


@admin.register(Team)
class TeamAdmin(TruantAdmin):
    intro = (
        "A service has at most one team: "
        "an exact name beats every pattern; among patterns, the first listed wins."
    )
    form = TeamForm
    team_admins_may = ("view", "change")
    save_operation = staticmethod(save_teams)
    delete_operation = staticmethod(delete_teams)
    list_display = ["name", "listed_services", "members", "origin", "position"]
    ordering = ["position", "id"]
    sortable_by = ()
    search_fields = ["name"]
    readonly_fields = ["owns", "members_by_sign_in"]

    changelist_view = refusing(TeamInUse, TruantAdmin.changelist_view)
    delete_view = refusing(TeamInUse, TruantAdmin.delete_view)

    def get_model_perms(self, request: HttpRequest) -> dict[str, bool]:
        """An instance with no team does not list this page."""
        return super().get_model_perms(request) if access_of(request).has_teams else {}

    def get_queryset(self, request: HttpRequest) -> QuerySet[Team]:
        members = Count("memberships__user", distinct=True)
        return super().get_queryset(request).annotate(member_count=members)

    def get_form(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        own = {"form": MembersForm} if is_team_admin(request) else {}
        return super().get_form(request, *args, **kwargs | own)

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return [*self.readonly_fields, *["name", "listed_services"] * is_team_admin(request)]

    def get_list_display(self, request: HttpRequest) -> Any:
        """A team's admin is not shown its position, which would tell how many teams precede it."""
        return self.list_display[:-1] if is_team_admin(request) else self.list_display

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        own = ["name", "services"] + ["owns", "position"] * bool(obj)
        groups = ["sso_admins", "sso_responders", "sso_viewers"]
        groups += ["members_by_sign_in"] * bool(obj)
        about_members = "Type user names, one a line."
        about_groups = "Type your directory's groups, one a line. They are read at each sign-in."
        members = ["admins", "responders", "viewers"]
        if is_team_admin(request):
            own, groups = ["name", "listed_services", "owns"], ["members_by_sign_in"]
            about_groups = "An admin of the instance chooses the services and the groups."
        return [
            (None, {"fields": own}),
            ("Members", {"fields": members, "description": about_members}),
            folded("Single sign-on", groups, about_groups),
        ]

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Only what still does something is in the way, and memberships need no permission."""
        teams = list(objs)
        held = belongings(teams, timezone.now())
        in_the_way = [f"{row._meta.verbose_name}: {row}" for row in held]
        return [f"Team: {team}" for team in teams], {}, set(), in_the_way

    @admin.display(description="Services")
    def listed_services(self, team: Team) -> str:
        return Truncator(", ".join(team.services)).chars(80) or "-"

    def members(self, team: Any) -> int:
        return team.member_count

    @admin.display(description="Owns now")
    def owns(self, team: Team) -> str:
        names = team.owned_services.order_by("name").values_list("name", flat=True).distinct()
        return ", ".join(names) or "No service yet"

    @admin.display(description="Members by sign-in")
    def members_by_sign_in(self, team: Team) -> str:
        rows = team.memberships.filter(source=Membership.Source.SIGN_IN)
        members = sorted(set(rows.values_list("user__username", "role")))
        return ", ".join(f"{name} ({role})" for name, role in members) or "Nobody yet"
