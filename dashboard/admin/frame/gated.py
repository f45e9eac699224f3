"""The part of every admin page that shows a team's admin only their teams' rows."""

from collections.abc import Collection
from typing import Any

from django.contrib import admin
from django.contrib.admin.utils import flatten_fieldsets, get_fields_from_path
from django.db.models import BooleanField, DateField, QuerySet
from django.http import Http404, HttpRequest

from dashboard.forms.vetting import Vetted
from dashboard.server.admin.site import admin_access, is_team_admin
from dashboard.server.gate import access_of
from truant.accounts.models import Role
from truant.catalog.models import TeamOwned

MANAGE = ("view", "add", "change", "delete")


class GatedAdmin(admin.ModelAdmin):
    """A subclass that overrides `get_queryset` must start from this class's."""

    team_admins_may: Collection[str] = ()
    """Any of `MANAGE`. With none, the page is closed to them."""
    linked_by: Collection[str] = ()
    """The lookups that other pages' links use, besides those of `list_filter`."""

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return admin_access(request).rows(super().get_queryset(request), Role.ADMIN)

    def get_object(self, request: HttpRequest, object_id: str, from_field: Any = None) -> Any:
        row = super().get_object(request, object_id, from_field)
        if row is None and is_team_admin(request):
            raise Http404
        return row

    def _permits(self, request: HttpRequest, action: str, by_django: bool) -> bool:
        return action in self.team_admins_may if is_team_admin(request) else by_django

    def has_module_permission(self, request: HttpRequest) -> bool:
        return self._permits(request, "view", super().has_module_permission(request))

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self._permits(request, "view", super().has_view_permission(request, obj))

    def has_add_permission(self, request: HttpRequest) -> bool:
        return self._permits(request, "add", super().has_add_permission(request))

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self._permits(request, "change", super().has_change_permission(request, obj))

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self._permits(request, "delete", super().has_delete_permission(request, obj))

    def lookup_allowed(self, lookup: str, value: str, request: Any = None) -> bool:
        """Django allows any lookup on a row's own fields, by which a secret could be spelt out."""
        if not is_team_admin(request):
            return super().lookup_allowed(lookup, value, request)
        paths = (one if isinstance(one, str) else one[0] for one in self.get_list_filter(request))
        endings = ("", "__exact", "__id__exact", "__isnull", "__gte", "__lt")
        return lookup in {*self.linked_by, *(path + end for path in paths for end in endings)}

    def get_list_filter(self, request: HttpRequest) -> Any:
        filters: list[Any] = [*super().get_list_filter(request), *self._team_field(request)]
        return [self._own_filter(path) for path in filters] if is_team_admin(request) else filters

    def _own_filter(self, path: str) -> Any:
        """Django's filters offer the values of all rows, not only of the page's."""
        field: Any = get_fields_from_path(self.model, path)[-1]
        if field.choices or isinstance(field, BooleanField | DateField):
            return path
        return path, admin.RelatedOnlyFieldListFilter if field.is_relation else _OwnValuesFilter

    def _team_field(self, request: HttpRequest) -> list[str]:
        return (
            ["team"] if issubclass(self.model, TeamOwned) and access_of(request).has_teams else []
        )

    def get_list_display(self, request: HttpRequest) -> Any:
        first, *rest = super().get_list_display(request)
        return [first, *self._team_field(request), *rest]

    def get_list_select_related(self, request: HttpRequest) -> Any:
        return self._team_field(request) or super().get_list_select_related(request)

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        return self.with_team(request, super().get_fieldsets(request, obj))

    def with_team(self, request: HttpRequest, fieldsets: Any) -> Any:
        """The fieldsets, starting with the row's team if the instance has teams."""
        (title, first), *rest = fieldsets
        if "team" in flatten_fieldsets(fieldsets):
            return fieldsets
        return [(title, {**first, "fields": [*self._team_field(request), *first["fields"]]}), *rest]

    def get_autocomplete_fields(self, request: HttpRequest) -> Any:
        """A team's admin gets plain menus, because Django's autocomplete view is closed to them."""
        return () if is_team_admin(request) else super().get_autocomplete_fields(request)

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        field: Any = super().formfield_for_dbfield(db_field, request, **kwargs)
        if db_field.is_relation and field and is_team_admin(request):
            field.queryset = access_of(request).rows(field.queryset, Role.ADMIN)
            if db_field.name == "team":
                field.required, field.empty_label = True, None
                field.widget.choices = field.choices
        return field

    def get_form(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        form: Any = super().get_form(request, *args, **kwargs)
        return type(form.__name__, (Vetted, form), {"access": admin_access(request)})


class _OwnValuesFilter(admin.AllValuesFieldListFilter):
    def __init__(
        self, field: Any, request: Any, params: Any, model: Any, model_admin: Any, field_path: str
    ) -> None:
        super().__init__(field, request, params, model, model_admin, field_path)
        rows = model_admin.get_queryset(request).order_by(field_path)
        self.lookup_choices = rows.values_list(field_path, flat=True).distinct()
