"""The admin's pages that link accounts at the OpenID provider or the proxy to users."""

from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest
from django.utils import timezone

from dashboard.admin.frame.audited import AuditedAdmin
from dashboard.admin.frame.base import refusing
from dashboard.server.gate import actor_of
from truant.accounts.models import OutsideAccount
from truant.accounts.outside import Identity, known_issuers, link_account, unlink_account
from truant.accounts.users import LastAdmin
from truant.catalog.validators import validate_printable


class _LinkForm(forms.ModelForm):
    issuer = forms.ChoiceField(choices=lambda: [(issuer, issuer) for issuer in known_issuers()])

    def clean_subject(self) -> str:
        validate_printable(subject := self.cleaned_data["subject"])
        return subject


@admin.register(OutsideAccount)
class OutsideAccountAdmin(AuditedAdmin):
    intro = "Each signs in as its user. Deleting one does not shut it out: deactivate the user."
    form = _LinkForm
    list_display = ["subject", "issuer", "user", "confirmed_at"]
    list_select_related = ["user"]
    search_fields = ["user__username", "subject"]

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return ["user", "issuer", "subject", *(["groups", "confirmed_at"] if obj else [])]

    def get_model_perms(self, request: HttpRequest) -> dict[str, bool]:
        """An instance with no single sign-on does not list this page."""
        return super().get_model_perms(request) if known_issuers() else {}

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        identity, by = Identity(obj.issuer, obj.subject), actor_of(request)
        obj.pk = link_account(obj.user, identity, timezone.now(), by).pk

    def delete_queryset(self, request: HttpRequest, queryset: Any) -> None:
        for account in list(queryset):
            unlink_account(account, timezone.now(), actor_of(request))

    changelist_view = refusing(LastAdmin, admin.ModelAdmin.changelist_view)
    delete_view = refusing(LastAdmin, admin.ModelAdmin.delete_view)
