"""The gate: what one user may see and change.

A user may have an instance-wide role, and a role in each of some teams. Over any service, the
better of the two counts. A view gets the gate with `dashboard.server.gate.access_of(request)`:

    get_object_or_404(access.visible(Task.objects.all()), pk=pk)   # another team's row is 404
    access.require(Role.RESPONDER, task.service)                   # too low a role is 403
    access.rows(Issue.objects.all(), Role.RESPONDER)               # for a bulk action
    access.may(Role.ADMIN, "pay-new")                              # a name that may have no row
    access.may(Role.ADMIN)                                         # over the whole instance
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

from django.contrib.auth.models import AnonymousUser, Group, User
from django.core.exceptions import PermissionDenied
from django.db.models import Count, Exists, Model, OuterRef, Q, QuerySet

from truant.accounts.models import Membership, Role
from truant.accounts.roles import permission_to_respond
from truant.catalog.models import Service, Team, TeamOwned
from truant.catalog.ownership import Owners

Rows = TypeVar("Rows", bound=QuerySet[Any, Any])
Subject = Service | Team | TeamOwned | str | None
"""What a role is over. A string is a service's name, and None is the whole instance."""


@dataclass(frozen=True)
class Access:
    """One user's roles. With no arguments, it may see and do nothing."""

    instance_role: Role | None = None
    team_roles: Mapping[int, Role] = field(default_factory=dict)
    """By the team's id."""
    has_teams: bool = False
    """Whether the instance has any team. If not, pages must not mention teams."""
    is_read_only: bool = False

    @classmethod
    def of(cls, user: User | AnonymousUser) -> "Access":
        """Read a user's roles, in one query. `_has_instance_role` must count the same grants."""
        if not user.is_active:
            return cls()
        groups = Group.objects.filter(user=OuterRef("pk"))
        responds = permission_to_respond()
        rows = User.objects.filter(pk=user.pk).values_list(
            Exists(groups.filter(name=Role.ADMIN)),
            Exists(responds.filter(group__user=OuterRef("pk"))),
            Exists(responds.filter(user=OuterRef("pk"))),
            Exists(groups.filter(name=Role.VIEWER)),
            Exists(Team.objects.all()),
            "memberships__team",
            "memberships__role",
        )
        if not rows:
            return cls()
        admin, responds_by_group, responds_directly, viewer, has_teams, *_ = rows[0]
        instance_role = _best(
            Role.ADMIN if admin or user.is_superuser else None,
            Role.RESPONDER if responds_by_group or responds_directly else None,
            Role.VIEWER if viewer else None,
        )
        members = [(team, Role(role)) for *_, team, role in rows if team is not None]
        # Of several roles in one team, the last to enter the dictionary is the best.
        return cls(instance_role, dict(sorted(members, key=lambda one: one[1].rank)), has_teams)

    @classmethod
    def of_team(cls, team: Team | None) -> "Access":
        """Reads what a team's digest covers. With no team, that is everything."""
        return cls(team_roles={team.pk: Role.VIEWER}, has_teams=True) if team else EVERYTHING

    def within(self, team: int) -> "Access":
        """The same rights over one team's services alone, as a filter by team needs."""
        role = _best(self.instance_role, self.team_roles.get(team))
        return replace(self, instance_role=None, team_roles={team: role} if role else {})

    def read_only(self) -> "Access":
        """Sees the same and may change nothing, as a read-only token does."""
        return replace(
            self,
            instance_role=self.instance_role and Role.VIEWER,
            team_roles=dict.fromkeys(self.team_roles, Role.VIEWER),
            is_read_only=True,
        )

    @property
    def sees_everything(self) -> bool:
        return self.instance_role is not None

    @property
    def sees_nothing(self) -> bool:
        return not self.may_somewhere(Role.VIEWER)

    @property
    def manages_teams(self) -> bool:
        """Whether the user is an admin of some teams, and not of the instance."""
        return bool(self.team_ids(Role.ADMIN))

    @property
    def visible_teams(self) -> frozenset[int] | None:
        """For plain SQL, and as part of a cache's key. None stands for everything."""
        return self.team_ids(Role.VIEWER)

    def team_ids(self, role: Role) -> frozenset[int] | None:
        """The teams over which the user has at least this role. None if it is instance-wide."""
        if _includes(self.instance_role, role):
            return None
        return frozenset(team for team, held in self.team_roles.items() if _includes(held, role))

    def role_over(self, subject: Subject = None) -> Role | None:
        """The better of the instance-wide role and that in the subject's team.

        Only a subject given as a name needs a query: the first one loads the teams.
        """
        if subject is None or not self.team_roles:
            return self.instance_role
        owner = self._owners.team_of(subject) if isinstance(subject, str) else subject
        team = owner and (owner.pk if isinstance(owner, Team) else owner.team_id)
        return _best(self.instance_role, self.team_roles.get(team) if team else None)

    def team_of(self, service: str) -> Team | None:
        """The team that owns a service's name, unless the user may not see it."""
        team = self._owners.team_of(service) if self.has_teams else None
        return team if self.may(Role.VIEWER, team) else None

    def may(self, role: Role, subject: Subject = None) -> bool:
        return _includes(self.role_over(subject), role)

    def may_somewhere(self, role: Role) -> bool:
        """Whether the user has this role over the instance or any team: for showing a menu."""
        return self.team_ids(role) != frozenset()

    def require(self, role: Role, subject: Subject = None) -> None:
        """Raises PermissionDenied. Find the row through `visible` first, or this reveals it."""
        if not self.may(role, subject):
            raise PermissionDenied(f"This needs the {role} role.")

    def visible(self, rows: Rows, via: str | None = None) -> Rows:
        return self.rows(rows, Role.VIEWER, via)

    def rows(self, rows: Rows, role: Role, via: str | None = None) -> Rows:
        """Those over which the user has at least this role. An instance-wide role adds no SQL.

        It takes teams, rows that belong to a team, services, and any model whose foreign keys lead
        to a service. `via` names another path to the service, such as "attempt__task__service".
        """
        if (teams := self.team_ids(role)) is None:
            return rows
        return rows.filter(_owned_by(rows.model, teams, via))

    def visible_users(self) -> QuerySet[User]:
        """A member knows only of the users who see one of the same teams."""
        if (teams := self.visible_teams) is None:
            return User.objects.all()
        return User.objects.filter(_has_instance_role() | _is_member(teams))

    @cached_property
    def _owners(self) -> Owners:
        return Owners.load()


EVERYTHING = Access(Role.VIEWER)
"""What commands and the worker read. A view passes the access of its request instead."""


def users_who_see(teams: Iterable[int | None]) -> QuerySet[User]:
    """Those who see the services of all these teams. None stands for a service with no team."""
    ids = set(teams)
    if None in ids:
        return User.objects.filter(_has_instance_role())
    in_all = Membership.objects.filter(team__in=ids).values("user")
    in_all = in_all.annotate(count=Count("team", distinct=True)).filter(count=len(ids))
    return User.objects.filter(_has_instance_role() | Q(pk__in=in_all.values("user")))


def _has_instance_role() -> Q:
    """A filter for the users who hold any grant that `Access.of` takes for an instance role."""
    responds = permission_to_respond()
    roles = Group.objects.filter(Q(name__in=Role.values) | Q(permissions__in=responds))
    return (
        Q(is_superuser=True)
        | Q(pk__in=User.objects.filter(groups__in=roles))
        | Q(pk__in=User.objects.filter(user_permissions__in=responds))
    )


def _is_member(teams: frozenset[int]) -> Q:
    return Q(pk__in=Membership.objects.filter(team__in=teams).values("user"))


def _includes(held: Role | None, wanted: Role) -> bool:
    return held is not None and held.rank >= Role(wanted).rank


def _best(*roles: Role | None) -> Role | None:
    return max(filter(None, roles), key=lambda role: role.rank, default=None)


def _owned_by(model: type[Model], teams: frozenset[int], via: str | None) -> Q:
    if via is None and model is Team:
        return Q(pk__in=teams)
    if via is None and issubclass(model, Service | TeamOwned):
        return Q(team__in=teams)
    if (path := via or _path_to_service(model)) is None:
        raise TypeError(f"{model.__name__} leads to no service. Pass `via`, or need a wider role.")
    # A subquery, because `select_for_update` would also lock the services of a join.
    return Q(**{f"{path}__in": Service.objects.filter(team__in=teams).values("pk")})


def _path_to_service(model: type[Model]) -> str | None:
    """The shortest chain of foreign keys from this model to a service."""
    paths: list[tuple[list[str], Any]] = [([], model)]
    for path, reached in paths:
        if reached is Service:
            return "__".join(path)
        seen = {known for _, known in paths}
        keys = [key for key in reached._meta.concrete_fields if key.is_relation]
        paths += [([*path, k.name], k.related_model) for k in keys if k.related_model not in seen]
    return None
