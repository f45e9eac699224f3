"""The admin's page for status links."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone

from dashboard.admin.frame.secrets import RevocableAdmin, show_once
from dashboard.server.gate import actor_of
from truant.catalog import status_links
from truant.catalog.models import StatusLink
from truant.catalog.ownership import Owners
from truant.wording import counted


class StatusLinkForm(forms.ModelForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if "team" in self.fields:
            self.fields["service"].help_text = "Leave it blank to show all of the team's services"

    def clean(self) -> None:
        super().clean()
        if not self.errors:
            status_links.check_link(StatusLink(**self.cleaned_data), Owners.load())


@admin.register(StatusLink)
class StatusLinkAdmin(RevocableAdmin):
    intro = (
        "Anyone who has a link sees a status page and a badge. These give names and health, "
        "and no output, error, host or person."
    )
    form = StatusLinkForm
    list_display = ["shows", "note", "works", "created_at", "revoked_at"]
    search_fields = ["service", "note"]
    ordering = ["-id"]
    add_fields = ["service", "environment", "note"]

    @admin.display
    def shows(self, link: StatusLink) -> str:
        return link.title if link.service else f"All services of {link.title}"

    @admin.display(boolean=True)
    def works(self, link: StatusLink) -> bool:
        return status_links.works(link)

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        obj.url = status_links.issue_link(obj, timezone.now(), actor_of(request))

    def response_add(self, request: HttpRequest, obj: Any, *args: Any, **kwargs: Any) -> Any:
        template = "admin/catalog/statuslink/created.html"
        return show_once(self, request, template, title=f"New status link for {obj}", url=obj.url)

    @admin.action(description="Revoke selected links", permissions=["change"])
    def revoke(self, request: HttpRequest, links: QuerySet[StatusLink]) -> None:
        count = status_links.revoke_links(links, timezone.now(), actor_of(request))
        self.message_user(request, f"Revoked {counted(count, 'link')}.")
