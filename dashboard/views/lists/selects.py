"""The drop-down lists of the filter forms, which stay quick with thousands of services."""

from collections.abc import Iterator
from html import escape
from typing import Any

from django import forms
from django.forms.utils import flatatt
from django.utils.choices import BaseChoiceIterator
from django.utils.html import format_html
from django.utils.safestring import SafeString

from truant.accounts.access import Access
from truant.catalog.models import Service, Team

ANY = ("", "Any")


class FlatSelect(forms.Select):
    """Django renders a template for each option, which is slow for hundreds of services."""

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        option = '<option value="{}"{}>{}</option>'.format
        options = "".join(
            option(escape(key), " selected" * (key == value), escape(str(label)))
            for key, label in self.choices
        )
        every = flatatt(self.build_attrs(self.attrs, attrs))
        return format_html('<select name="{}"{}>{}</select>', name, every, SafeString(options))


class NameChoices(BaseChoiceIterator):
    """Choices that Django uses as they are. Given a list, it would normalise each item twice."""

    def __init__(self, names: set[str]) -> None:
        self._names = sorted(names)

    def __iter__(self) -> Iterator[tuple[str, str]]:
        yield ANY
        yield from zip(self._names, self._names, strict=True)


def service_choices(access: Access) -> dict[str, BaseChoiceIterator]:
    """The choices of the fields `service` and `environment`, and of `team` if there are teams."""
    services = list(access.visible(Service.objects.values_list("name", "environment")))
    choices: dict[str, BaseChoiceIterator] = {
        field: NameChoices({service[column] for service in services})
        for column, field in enumerate(["service", "environment"])
    }
    return choices | ({"team": NameChoices(set(team_ids(access)))} if access.has_teams else {})


def team_ids(access: Access) -> dict[str, int]:
    """By name, the teams that the user sees."""
    return dict(access.visible(Team.objects.values_list("name", "pk"))) if access.has_teams else {}


def drop_down(label: str) -> dict[str, Any]:
    """The options that every drop-down's field or filter shares."""
    messages = {"invalid_choice": f'There is no {label.lower()} "%(value).40s".'}
    return {"label": label, "widget": FlatSelect, "error_messages": messages}
