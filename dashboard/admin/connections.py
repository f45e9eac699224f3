"""Connections in the admin. No page holds a password, a token or a header's value."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.html import conditional_escape

from dashboard.admin.frame.base import TestableAdmin, folded
from dashboard.forms import fields
from scanner.models import Connection
from scanner.operations import save_connections
from truant.catalog.configuration import Origin
from truant.catalog.secret_urls import mask_url

_SECRETS = ["password", "bearer_token", "headers"]


class ConnectionForm(forms.ModelForm):
    url = fields.MaskedURLField(label="URL", help_text="Such as http://127.0.0.1:9090")
    username = forms.CharField(
        required=False,
        help_text="For basic authentication",
        widget=forms.TextInput(attrs={"autocomplete": "off", "class": "vTextField"}),
    )
    password = fields.SecretField(required=False)
    bearer_token = fields.SecretField(required=False)
    headers = fields.HeadersField(
        required=False,
        help_text="One a line, like X-Scope-OrgID: shop. What you type replaces them all.",
    )
    timeout = fields.DurationField(
        label="Time-out", initial=15, help_text="For each query, such as 15s"
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if "headers" in self.fields and self.instance.headers:
            names = ", ".join(map(conditional_escape, self.instance.headers))
            self.fields["headers"].help_text += f" Stored: {names}."


def _follows_setting(connection: Connection | None) -> bool:
    return connection is not None and connection.origin == Origin.SETTING


@admin.register(Connection)
class ConnectionAdmin(TestableAdmin):
    intro = "Jobs that report their own runs need no connection."
    form = ConnectionForm
    list_display = ["name", "kind", "profile", "masked_url", "read_by_last_pass", "origin"]
    save_operation = staticmethod(save_connections)

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        # Django prints a read-only field's stored value, so secrets are left out for viewers.
        editable = obj is None or self.has_change_permission(request, obj)
        url = "url" if editable and not _follows_setting(obj) else "masked_url"
        note = "Its URL follows the PROMETHEUS_URL setting." if _follows_setting(obj) else None
        labels = ["service_label", "environment_label", "task_label", "selector"]
        return [
            (None, {"fields": ["name", url, "kind", "profile"], "description": note}),
            folded("Credentials", ["username", *(_SECRETS if editable else []), "ca_file"]),
            folded("Labels and time-out", [*labels, "timeout"]),
        ]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return ["name", "masked_url"] if _follows_setting(obj) else ["masked_url"]

    def get_form(self, request: HttpRequest, obj: Any = None, *args: Any, **kwargs: Any) -> Any:
        form = super().get_form(request, obj, *args, **kwargs)
        if _follows_setting(obj):
            del form.base_fields["url"]
        return form

    @admin.display(description="URL")
    def masked_url(self, connection: Connection) -> str:
        return mask_url(connection.url)

    @admin.display(boolean=True, description="Answered the last poll")
    def read_by_last_pass(self, connection: Connection) -> bool:
        return connection.answered is not None

    @admin.action(description="Test selected connections", permissions=["change"])
    def test(self, request: HttpRequest, connections: QuerySet[Connection]) -> None:
        # Imported here, so that every command does not pay for loading the HTTP clients.
        from scanner.check import check_connection
        from scanner.clients.http import ConnectionFailure

        for connection in connections:
            try:
                result = check_connection(connection)
                self.message_user(request, f"Connection {connection}: {result}")
            except ConnectionFailure as error:
                self.message_user(request, str(error), messages.ERROR)
