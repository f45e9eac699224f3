"""Replaces what Django's admin says in the words of tables: blank choices, and deletions."""

from typing import Any

from django.contrib.admin.utils import model_ngettext
from django.db.models import BLANK_CHOICE_DASH
from django.http import HttpRequest
from django.utils.text import capfirst

from dashboard.admin.frame.stale import StaleRefusingAdmin


class PlainWordsAdmin(StaleRefusingAdmin):
    def get_action_choices(self, request: HttpRequest, default_choices: Any = None) -> Any:
        return super().get_action_choices(request, [("", "Choose what to do")])

    def formfield_for_foreignkey(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        kwargs.setdefault("empty_label", _blank_label(db_field))
        return super().formfield_for_foreignkey(db_field, request, **kwargs)

    def formfield_for_choice_field(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        field: Any = super().formfield_for_choice_field(db_field, request, **kwargs)
        blank = ("", _blank_label(db_field))
        field.choices = [blank if one in BLANK_CHOICE_DASH else one for one in field.choices]
        return field

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Name the chosen rows, and count only those others that have a page in the admin.

        Django would list every row that goes with them, such as a rule's links to its channels.
        """
        _, counts, not_permitted, protected = super().get_deleted_objects(objs, request)
        others = (model._meta for model in self.admin_site._registry if model is not self.model)
        lines = [f"{capfirst(self.opts.verbose_name)}: {row}" for row in objs]
        for opts in others:
            if count := counts.get(str(opts.verbose_name_plural)):
                lines.append(f"{count:,} {model_ngettext(opts, count)}")
        return lines, {}, not_permitted, protected


def _blank_label(db_field: Any) -> str:
    return "Not set" if db_field.blank else "Choose one"
