"""What the API does with the entries of one section: finding, showing and writing them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from dashboard.api.entries import shapes
from dashboard.api.frame.answers import created, encoded
from dashboard.api.frame.rows import find_managed, managed
from dashboard.api.frame.values import Shape
from dashboard.server.gate import access_of, actor_of
from provisioning.config.caller import Caller
from provisioning.config.editing import delete_entry, warnings_about, write_entry
from provisioning.config.keys import Key
from provisioning.config.sections.base import Section
from truant.accounts.access import Access
from truant.shapes import JsonShape


@dataclass
class Resource:
    section: Section
    noun: str
    example: Mapping[str, Any]
    """A body that creates one."""
    example_change: Mapping[str, Any]
    base: type[JsonShape] = shapes.Identified
    """The fields that its answers have in any case. The section's other keys are added."""
    deleting: str = ""
    """What else a caller should know about DELETE."""
    kept_keys: tuple[str, ...] = ("team",)
    """A whole body that leaves these out keeps them. With no team, a row reaches everything."""

    @cached_property
    def answer(self) -> type[Shape]:
        return shapes.answer_shape(f"Stored{self.noun.title()}", self.section, self.base)

    @cached_property
    def whole_body(self) -> type[shapes.Keys]:
        title, required = f"Whole{self.noun.title()}", self.section.required
        return shapes.body_shape(title, self.section, required, self._read_only, self.example)

    @cached_property
    def partial_body(self) -> type[shapes.Keys]:
        title = f"{self.noun.title()}Changes"
        return shapes.body_shape(title, self.section, (), self._read_only, self.example_change)

    @cached_property
    def _read_only(self) -> list[str]:
        return [name for name in self.answer.model_fields if name not in self.section.keys]

    @cached_property
    def shown_keys(self) -> dict[str, Key]:
        return shapes.shown_keys(self.section, self.base)

    @cached_property
    def secret_keys(self) -> list[str]:
        return shapes.secret_keys(self.section)

    def listed(self, request: HttpRequest) -> QuerySet[Any]:
        rows = managed(request, self.section.rows())
        return rows.order_by(*self.section.model._meta.ordering, "pk")

    def find(self, request: HttpRequest, pk: int) -> Any:
        """One that the caller manages. Another team's is 404, and too low a role is 403."""
        return find_managed(request, self.section.rows(), pk)

    def dump(self, row: Any) -> dict[str, Any]:
        return {"id": row.pk} | self.dump_keys(self.section.table_of(row), row.claim)

    def dump_for(self, access: Access, row: Any) -> dict[str, Any]:
        """For a resource whose rows look different to different callers."""
        return self.dump(row)

    def dump_keys(self, values: Mapping[str, Any], claim: Any) -> dict[str, Any]:
        shown = {
            name: shapes.json_value(name, key, values) for name, key in self.shown_keys.items()
        }
        if self.secret_keys:
            shown["secrets"] = [name for name in self.secret_keys if values[name]]
        shown["source"] = claim[0] if claim else None
        return shown

    def create(self, request: HttpRequest, body: shapes.Keys) -> HttpResponse:
        caller = _caller(request)
        row = write_entry(self.section, self._defaults(caller) | self._table(body), caller)
        return self._written(row, caller, created_under=request.path)

    def update(self, request: HttpRequest, pk: int, body: shapes.Keys, whole: bool) -> HttpResponse:
        row, caller, table = self.find(request, pk), _caller(request), self._table(body)
        shown = self.dump_for(caller.access, row)
        if whole:
            table = self._defaults(caller) | table
        # A value that comes back as it was read is no edit. Writing it could still change the row:
        # a time would lose its fraction of a second, and a reported schedule become the caller's.
        edits = {
            name: new for name, new in table.items() if not _is_same(shown.get(name, ...), new)
        }
        return self._written(write_entry(self.section, edits, caller, row), caller)

    def delete(self, request: HttpRequest, pk: int) -> None:
        delete_entry(self.section, self.find(request, pk), _caller(request))

    def _defaults(self, caller: Caller) -> dict[str, None]:
        """What a whole body means by leaving a key out."""
        kept = {*self.secret_keys, *self.kept_keys, *self.section.kept_keys(caller)}
        return {name: None for name in self.section.keys if name not in kept}

    def _table(self, body: shapes.Keys) -> dict[str, Any]:
        """Without the fields that only answers have, so that an answer can be sent back."""
        return {
            name: v for name, v in (body.model_extra or {}).items() if name not in self._read_only
        }

    def _written(self, row: Any, caller: Caller, created_under: str = "") -> HttpResponse:
        warnings = warnings_about(self.section, row, caller)
        answer = self.dump_for(caller.access, row) | {"warnings": warnings}
        return created(answer, created_under) if created_under else encoded(answer)


def _caller(request: HttpRequest) -> Caller:
    return Caller(access_of(request), actor_of(request), timezone.now())


def _is_same(shown: Any, given: Any) -> bool:
    """In Python, unlike JSON, 1 equals true."""
    return shown == given and isinstance(shown, bool) == isinstance(given, bool)
