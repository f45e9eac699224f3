"""The audit log, which nobody can change."""

from contextlib import suppress
from typing import Any

from django.contrib import admin
from django.contrib.admin.views.main import PAGE_VAR
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.functional import cached_property
from django.utils.html import format_html, format_html_join
from django.utils.text import Truncator

from dashboard.admin.frame.audited import AuditedAdmin
from dashboard.server.gate import access_of
from truant.accounts.audit import readable_entries, search_entries
from truant.accounts.models import Role
from truant.catalog.audit.entries import AuditEntry

_OFFERED_FROM = 2000


class _UncountedPaginator(Paginator):
    """Counts only as far as the page after `page_number`, since the log can be very long."""

    page_number = 1

    @cached_property
    def count(self) -> int:
        rows: Any = self.object_list
        return rows.values("pk")[: (self.page_number + 1) * self.per_page + 1].count()


class _RecentValuesFilter(admin.AllValuesFieldListFilter):
    """Offers the values in the newest entries. Django's filter would read the whole log."""

    def __init__(
        self, field: Any, request: Any, params: Any, model: Any, model_admin: Any, field_path: str
    ) -> None:
        super().__init__(field, request, params, model, model_admin, field_path)
        values = model_admin.get_queryset(request).values_list(field_path, flat=True)
        self.lookup_choices: Any = sorted(set(values[:_OFFERED_FROM]) - {""})


@admin.register(AuditEntry)
class AuditLogAdmin(AuditedAdmin):
    intro = "Of a secret, the log says only that it changed."
    has_audit_log = False
    team_admins_may = ("view",)
    linked_by = ["row_id"]
    list_display = ["at", "who", "what", "brief_changes"]
    fields = ["at", "who", "what", "all_changes"]
    search_fields = ["name"]
    search_help_text = "A user, a name, a setting or a value"
    sortable_by = ()
    actions = None
    show_facets = admin.ShowFacets.NEVER
    show_full_result_count = False
    list_max_show_all = 0

    def get_queryset(self, request: HttpRequest) -> QuerySet[AuditEntry]:
        return readable_entries(access_of(request))

    def get_search_results(self, request: HttpRequest, queryset: Any, search_term: str) -> Any:
        return search_entries(queryset, search_term), False

    def get_list_filter(self, request: HttpRequest) -> Any:
        names = ["kind", "by", *["team_name"] * access_of(request).has_teams]
        return ["at", "via", "action", *((name, _RecentValuesFilter) for name in names)]

    def get_paginator(
        self, request: HttpRequest, queryset: Any, per_page: int, *_: Any, **__: Any
    ) -> Any:
        paginator = _UncountedPaginator(queryset, per_page)
        with suppress(ValueError):
            paginator.page_number = max(1, int(request.GET.get(PAGE_VAR, "")[:7]))
        return paginator

    def has_module_permission(self, request: HttpRequest) -> bool:
        return self.has_view_permission(request)

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return access_of(request).may_somewhere(Role.ADMIN)

    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    has_change_permission = has_delete_permission = has_add_permission

    def who(self, entry: AuditEntry) -> str:
        return format_html('{}<div class="quiet">{}</div>', entry.by, entry.interface_in_words)

    def what(self, entry: AuditEntry) -> str:
        return format_html('{}<div class="quiet">{}</div>', entry, entry.place_in_words)

    @admin.display(description="Changes")
    def brief_changes(self, entry: AuditEntry) -> str:
        return _lines(Truncator(line).chars(120) for line in entry.changes_in_words())

    @admin.display(description="Changes")
    def all_changes(self, entry: AuditEntry) -> str:
        return _lines(entry.changes_in_words())


def _lines(lines: Any) -> str:
    return format_html_join("", '<div class="audit-change">{}</div>', ([line] for line in lines))
