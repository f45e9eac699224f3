"""The admin's pages for deliveries, which can be sent again or cancelled."""

from typing import Any

from django.contrib import admin, messages
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.http import HttpRequest
from django.utils import timezone
from django.utils.html import format_html

from dashboard.admin.frame.base import ReadOnlyAdmin
from dashboard.server.admin.site import admin_access
from notifications import models
from notifications.channels.message import Message
from notifications.delivery.cancelling import cancel
from notifications.delivery.queue import send_again
from notifications.models import Delivery
from truant.accounts.models import Role
from truant.wording import counted


@admin.register(Delivery)
class DeliveryAdmin(ReadOnlyAdmin):
    has_audit_log = False
    intro = "Select some to send them again, or to cancel them."
    list_display = ["title", "to", "state", "created_at", "attempts", "error"]
    list_filter = ["state", "channel"]
    team_admins_may = ("view", "change")
    ordering = ["-id"]
    fields = [
        *("title", "to", "state", "error", "attempts", "shortened"),
        *("created_at", "next_attempt", "finished_at", "uid", "text"),
    ]
    actions = ["send_again", "cancel"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Delivery]:
        rows = Delivery.objects.select_related("channel__team", "digest_team").defer("message")
        if (teams := admin_access(request).team_ids(Role.ADMIN)) is None:
            return rows
        # The channel, or a service that it was told of, may have changed teams since.
        mentions = models.Mention.objects.filter(delivery=OuterRef("pk"))
        of_others = Exists(mentions.exclude(issue__service__team__in=teams))
        return rows.filter(Q(channel__team__in=teams) | Q(digest_team__in=teams), ~of_others)

    def to(self, delivery: Delivery) -> str:
        return delivery.addressee

    def next_attempt(self, delivery: Delivery) -> Any:
        return timezone.localtime(delivery.next_attempt_at) if not delivery.finished_at else "-"

    def text(self, delivery: Delivery) -> str:
        text = Message.from_json(delivery.message).text() if delivery.message else "No longer kept"
        return format_html("<pre>{}</pre>", text)

    @admin.action(description="Send selected deliveries again", permissions=["change"])
    def send_again(self, request: HttpRequest, deliveries: QuerySet[Delivery]) -> None:
        chosen = deliveries.count()
        queued = send_again(deliveries, timezone.now())
        self.message_user(request, f"Queued {counted(queued, 'message')}.")
        if queued < chosen:
            self.message_user(
                request,
                f"Skipped {counted(chosen - queued, 'message')}: already sent, or a page that a "
                "later message has overtaken.",
                messages.WARNING,
            )

    @admin.action(description="Cancel selected deliveries", permissions=["change"])
    def cancel(self, request: HttpRequest, deliveries: QuerySet[Delivery]) -> None:
        chosen = deliveries.count()
        why = f"Cancelled by {request.user.get_username()}."
        cancelled = cancel(deliveries, why, timezone.now())
        self.message_user(request, f"Cancelled {counted(cancelled, 'message')}.")
        if cancelled < chosen:
            skipped = f"Skipped {counted(chosen - cancelled, 'message')}: no longer waiting."
            self.message_user(request, skipped, messages.WARNING)
