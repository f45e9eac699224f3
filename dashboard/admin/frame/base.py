"""What Truant's admin pages share."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from typing import Any

from django.contrib import admin, messages
from django.core.paginator import Paginator
from django.db import transaction
from django.db.models import ForeignObjectRel
from django.forms import ModelForm
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils import timezone

from dashboard.admin.frame.audited import AuditedAdmin
from dashboard.admin.frame.gated import MANAGE
from dashboard.server.admin.site import admin_access
from dashboard.server.gate import actor_of
from provisioning.config import doubts
from truant.catalog.configuration import delete_rows, save_rows


class _LastPagePaginator(Paginator):
    """Shows the last page in place of one that an action has emptied."""

    def validate_number(self, number: Any) -> int:
        return super().validate_number(min(int(number), self.num_pages))


class TruantAdmin(AuditedAdmin):
    """Writes through the model's operations, which the config file calls too."""

    paginator = _LastPagePaginator
    show_facets = admin.ShowFacets.NEVER
    intro = ""
    """What to know before using the page. It follows the purpose that the menu gives."""
    save_operation: Any = staticmethod(save_rows)
    delete_operation: Any = staticmethod(delete_rows)

    def save_model(self, request: HttpRequest, obj: Any, form: ModelForm, change: bool) -> None:
        self.save_operation([obj], timezone.now(), actor_of(request))

    def delete_queryset(self, request: HttpRequest, queryset: Any) -> None:
        self.delete_operation(list(queryset), timezone.now(), actor_of(request))

    def warnings(self, request: HttpRequest, rows: Iterable[Any]) -> list[str]:
        """What is probably a mistake in these rows. It is shown above their list and their form."""
        label = f'The {self.opts.verbose_name} "{{}}"'.format
        return doubts.about_rows(self.model, rows, label, admin_access(request), timezone.now())

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        changelist: Any = super().get_changelist_instance(request)
        changelist.warnings = self.warnings(request, changelist.result_list)
        if any(getattr(row, "claim", None) for row in changelist.result_list):
            changelist.list_display = [*changelist.list_display, "owned_by_file"]
        return changelist

    @admin.display(description="Config file")
    def owned_by_file(self, row: Any) -> str | None:
        return row.config_file if row.claim else None

    def render_change_form(self, request: HttpRequest, context: Any, *args: Any, **kw: Any) -> Any:
        row = context["original"]
        context["warnings"] = (
            self.warnings(request, [row]) if row and request.method == "GET" else []
        )
        return super().render_change_form(request, context, *args, **kw)


class TestableAdmin(TruantAdmin):
    """A form whose "Save and test" button runs the list's `test` action on the saved row."""

    actions = ["test"]
    test: Any

    def save_model(self, request: Any, obj: Any, form: ModelForm, change: bool) -> None:
        super().save_model(request, obj, form, change)
        request.saved_row = obj

    def changeform_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        response = super().changeform_view(request, *args, **kwargs)
        # The admin's transaction has ended by now, so a slow test holds up no writer.
        if "_test" in request.POST and (row := getattr(request, "saved_row", None)):
            self.test(request, [row])
            return redirect(f"admin:{self.opts.app_label}_{self.opts.model_name}_change", row.pk)
        return response


class ReadOnlyAdmin(TruantAdmin):
    """Rows can be viewed but not edited. The permission to change governs the actions."""

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return obj is None and super().has_change_permission(request)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


class KeepsHistoryAdmin(TruantAdmin):
    """For services and tasks, which are retired rather than deleted."""

    team_admins_may = MANAGE

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """Only a row with no history, such as one added by mistake, can be deleted."""
        if obj is None or getattr(obj, "last_start", None) is not None:
            return False
        return super().has_delete_permission(request, obj) and not any(
            link.related_model._base_manager.filter(**{link.field.name: obj}).exists()
            for link in obj._meta.get_fields(include_hidden=True)
            if isinstance(link, ForeignObjectRel)
        )


def refusing(error: type[Exception], view: Callable[..., Any]) -> Any:
    """Wrap a page's method so that an operation's refusal undoes the request and is shown."""

    def guarded(self: admin.ModelAdmin, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        try:
            with transaction.atomic() if request.method == "POST" else nullcontext():
                return view(self, request, *args, **kwargs)
        except error as refusal:
            self.message_user(request, f"Nothing was changed. {refusal}", messages.ERROR)
            return redirect(request.get_full_path())

    return guarded


def folded(title: str, fields: Sequence[str], description: str = "") -> Any:
    """A group of less common fields. It starts folded, unless one holds a value or an error."""
    return title, {"fields": fields, "description": description, "classes": ["collapse"]}
