"""What the lists of issues, tasks and services can be narrowed by. A bad value is left out."""

from collections.abc import Iterable
from typing import Any

import django_filters
from django import forms
from django.db.models import Count, QuerySet
from django.http import HttpRequest

from dashboard.server.gate import access_of
from dashboard.views.lists.selects import ANY, drop_down, service_choices
from issues.models import ISSUE_SEARCH_FIELDS, Issue, Status
from issues.owners import MINE, NOBODY, owned_by, usernames
from truant.catalog.models import MAX_TASK_NAME, TASK_SEARCH_FIELDS, Health, Service, Severity, Task
from truant.catalog.tags import MAX_TAG, tagged
from truant.db.search import holding_words
from truant.judge.kinds import issue_kind_choices

ALL = "all"
Choices = Iterable[tuple[str, Any]]


def _choice(label: str, choices: Choices = (), **options: Any) -> django_filters.ChoiceFilter:
    return django_filters.ChoiceFilter(
        choices=[ANY, *choices], empty_label=None, **drop_down(label), **options
    )


class _ListFilter(django_filters.FilterSet):
    """`tab_field` is drawn as tabs. Each tab counts its rows that match the other filters."""

    tab_field: str
    default_tab: str
    searched: tuple[str, ...]
    tags_field: str

    q = django_filters.CharFilter(
        label="Search",
        method="search",
        max_length=MAX_TASK_NAME,
        widget=forms.SearchInput(attrs={"placeholder": "Task or service"}),
    )
    team = _choice("Team", field_name="service__team__name")
    service = _choice("Service", field_name="service__name")
    environment = _choice("Environment", field_name="service__environment")
    tag = django_filters.CharFilter(label="Tag", method="with_tag", max_length=MAX_TAG)

    def __init__(self, request: HttpRequest) -> None:
        self.access = access_of(request)
        super().__init__(
            request.GET, self.access.visible(self._meta.model.objects.all()), request=request
        )
        for field, choices in service_choices(self.access).items():
            self.filters[field].extra["choices"] = choices
        if not self.access.has_teams:
            del self.filters["team"]
        if not self.data.get("tag"):
            # The link on a task's tag sets it, so people who use no tags never see the field.
            del self.filters["tag"]

    def search(self, rows: QuerySet[Any], name: str, text: str) -> QuerySet[Any]:
        return rows.filter(holding_words(text, self.searched))

    def with_tag(self, rows: QuerySet[Any], name: str, tag: str) -> QuerySet[Any]:
        return rows.filter(tagged(tag, self.tags_field))

    def left_to_tabs(self, rows: QuerySet[Any], name: str, value: str) -> QuerySet[Any]:
        """Filters nothing, so that every tab can be counted. The view applies the chosen one."""
        return rows

    @property
    def tab(self) -> str:
        self.is_valid()
        return self.form.cleaned_data.get(self.tab_field) or self.default_tab

    @property
    def narrowed(self) -> bool:
        return any(self.data.get(name) for name in self.filters if name != self.tab_field)

    def counts(self) -> dict[str, int]:
        return dict(self.qs.order_by().values_list(self.tab_field).annotate(n=Count("*")))


class IssueFilter(_ListFilter):
    tab_field = "status"
    default_tab = Status.OPEN
    searched = ISSUE_SEARCH_FIELDS
    tags_field = "task__tags"

    status = _choice("Status", [*Status.choices, (ALL, "All")], method="left_to_tabs")
    kind = _choice("Kind", issue_kind_choices())
    severity = _choice("Severity", Severity.choices)
    owner = _choice("Owner", method="owned")

    class Meta:
        model = Issue
        fields: list[str] = []

    def __init__(self, request: HttpRequest) -> None:
        super().__init__(request)
        people = usernames(self.access.visible_users())
        names = [(name, name) for name in people if name not in (MINE, NOBODY)]
        self.filters["owner"].extra["choices"] = [ANY, (MINE, "Mine"), (NOBODY, "Nobody's"), *names]
        if not (people or self.data.get("owner")):
            del self.filters["owner"]

    def owned(self, rows: QuerySet[Issue], name: str, owner: str) -> QuerySet[Issue]:
        return rows.filter(owned_by(owner, self.request.user.get_username(), self.access))


class TaskFilter(_ListFilter):
    tab_field = "health"
    default_tab = ALL
    searched = TASK_SEARCH_FIELDS
    tags_field = "tags"

    health = _choice("Health", [(ALL, "All"), *Health.choices], method="left_to_tabs")

    class Meta:
        model = Task
        fields: list[str] = []


class ServiceTaskFilter(TaskFilter):
    """For the tasks on a service's page."""

    def __init__(self, request: HttpRequest, service: Service) -> None:
        super().__init__(request)
        self.queryset: QuerySet[Task] = self.queryset.filter(service=service)
        self.filters["q"].extra["widget"] = forms.SearchInput(attrs={"placeholder": "Task"})
        for name in ("team", "service", "environment"):
            self.filters.pop(name, None)


class ServiceFilter(_ListFilter):
    """This list has no tabs."""

    tab_field = default_tab = ""
    searched = ("name",)

    team = _choice("Team", field_name="team__name")
    service = _choice("Service", field_name="name")
    environment = _choice("Environment")

    class Meta:
        model = Service
        fields: list[str] = []

    def __init__(self, request: HttpRequest) -> None:
        super().__init__(request)
        self.filters["q"].extra["widget"] = forms.SearchInput(attrs={"placeholder": "Service"})
        self.filters.pop("tag", None)
        if not self.data.get("service"):
            # Only links set it. A person searches instead.
            del self.filters["service"]
