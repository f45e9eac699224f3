"""Channels, rules, windows, the digest and deliveries in the admin. No page holds a secret."""

from collections.abc import Iterable
from functools import partial
from typing import Any
from urllib.parse import urlencode

from django.contrib import admin, messages
from django.db.models import Count, Exists, OuterRef, Q, QuerySet, Subquery
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils import timezone
from django.utils.html import format_html

from dashboard.admin.frame.base import ReadOnlyAdmin, TestableAdmin, TruantAdmin, folded
from dashboard.admin.frame.gated import MANAGE
from dashboard.forms.notifications import ChannelForm, DigestSettingsForm, RuleForm, WindowForm
from dashboard.server.admin.site import admin_access
from dashboard.server.gate import access_of, actor_of
from notifications import models
from notifications.channels.message import Message
from notifications.delivery.cancelling import cancel
from notifications.delivery.dispatch import send_test
from notifications.delivery.queue import send_again
from notifications.maintenance import end_windows, open_until, unfinished_windows
from notifications.models import Channel, Delivery, DigestSettings, MaintenanceWindow, Rule
from notifications.operations import (
    delete_channels,
    delete_digest_settings,
    save_channels,
    save_digest_settings,
    save_rules,
)
from truant.accounts.models import Role
from truant.judge.durations import format_duration
from truant.wording import counted

_SCOPE = ["service", "environment", "task"]


@admin.register(Channel)
class ChannelAdmin(TestableAdmin):
    intro = (
        "Until a rule names it, a channel gets everything, "
        "starting with the problems that are open."
    )
    form = ChannelForm
    team_admins_may = MANAGE
    list_display = ["name", "kind", "goes_to", "gets", "waiting", "last_error", "origin"]
    save_operation = staticmethod(partial(save_channels, rules_come_later=True))
    delete_operation = staticmethod(delete_channels)

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        # Django prints a read-only field's stored value, so secrets are left out for viewers.
        editable = obj is None or self.has_change_permission(request, obj)
        address = ["to", *Channel.SECRET_FIELDS] if editable else ["goes_to"]
        own = [(None, {"fields": ["name", "kind", *address]})]
        return self.with_team(request, [*own, folded("What it is shown", ["notices", "output"])])

    def get_queryset(self, request: HttpRequest) -> QuerySet[Channel]:
        tried = Delivery.objects.filter(channel=OuterRef("pk"), attempts__gt=0).order_by("-id")
        return (
            super()
            .get_queryset(request)
            .prefetch_related("rules")
            .annotate(
                pending=Count(
                    "deliveries", filter=Q(deliveries__state=models.DeliveryState.PENDING)
                )
            )
            .annotate(error=Subquery(tried.values("error")[:1]))
            .order_by("name")
        )

    def goes_to(self, channel: Channel) -> str:
        if channel.kind == "email":
            return ", ".join(channel.to)
        # Show only the scheme: in Apprise URLs even the host can be a secret.
        return f"{channel.url.partition('://')[0][:20]}://…"

    def gets(self, channel: Channel) -> str:
        rules = ", ".join(rule.name for rule in channel.rules.all())
        if rules or not channel.has_had_rule:
            return rules or "Everything"
        new_rule = urlencode({"name": f"Everything to {channel}"[:100], "channels": channel.pk})
        link = 'Nothing. <a href="/admin/notifications/rule/add/?{}">Send it everything</a>'
        return format_html(link, new_rule)

    def waiting(self, channel: Any) -> int:
        return channel.pending

    def last_error(self, channel: Any) -> str:
        return channel.error

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        # Django would list every delivery that is deleted with the channel. Count them instead.
        lines = [f"{one}, and its deliveries ({one.pending:,} waiting)" for one in objs]
        return lines, {}, set(), []

    @admin.action(description="Send a test to selected channels", permissions=["change"])
    def test(self, request: HttpRequest, channels: Any) -> None:
        for channel in channels:
            if error := send_test(channel, timezone.now()):
                self.message_user(request, f"The test of {channel} failed. {error}", messages.ERROR)
            else:
                self.message_user(request, f"The channel {channel} accepted the test.")


@admin.register(Rule)
class RuleAdmin(TruantAdmin):
    intro = "Once a rule names a channel, that channel gets only what its rules cover."
    form = RuleForm
    team_admins_may = MANAGE
    list_display = ["name", "covers", "min_severity", "tells", "pace", "recoveries", "origin"]
    fieldsets = [
        (None, {"fields": ["name", "channels", "service", "min_severity"]}),
        folded("Narrow what it covers", ["environment", "task", "tags", "kind", "recoveries"]),
        folded("When and how often", ["after", "cooldown", "remind_every"]),
    ]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Rule]:
        return super().get_queryset(request).prefetch_related("channels__team")

    def save_model(self, request: HttpRequest, obj: Rule, form: Any, change: bool) -> None:
        save_rules([(obj, form.cleaned_data["channels"])], timezone.now(), actor_of(request))

    def save_related(self, *args: Any, **kwargs: Any) -> None:
        """`save_rules` has already stored the channels."""

    def covers(self, rule: Rule) -> str:
        return _narrowed(rule, [*_SCOPE, "tags", "kind"])

    def tells(self, rule: Rule) -> str:
        return ", ".join(
            channel.name if rule.team_id else channel.full_name for channel in rule.channels.all()
        )

    def pace(self, rule: Rule) -> str:
        spans = {"after": rule.after, "cooldown": rule.cooldown, "reminds every": rule.remind_every}
        return ", ".join(f"{name} {format_duration(span)}" for name, span in spans.items() if span)


@admin.register(MaintenanceWindow)
class WindowAdmin(TruantAdmin):
    intro = "While a window is open, issues are recorded but their announcements wait."
    form = WindowForm
    team_admins_may = MANAGE
    list_display = [
        "__str__",
        "covers",
        "repeats",
        "start",
        "end",
        "ended_at",
        "open_now",
        "origin",
    ]
    actions = ["end_now"]
    ordering = ["-id"]
    fieldsets = [
        (None, {"fields": ["name", *_SCOPE, "reason", "timezone"]}),
        ("Once", {"fields": ["start", "end"]}),
        folded("Or on a schedule", ["schedule", "duration"]),
    ]

    def warnings(self, request: HttpRequest, rows: Iterable[MaintenanceWindow]) -> list[str]:
        current = unfinished_windows(timezone.now()).filter(pk__in=[row.pk for row in rows])
        return super().warnings(request, current)

    def covers(self, window: MaintenanceWindow) -> str:
        return _narrowed(window, _SCOPE)

    def repeats(self, window: MaintenanceWindow) -> str:
        span = format_duration(window.duration or 0)
        return window.schedule and f"{window.schedule} ({window.timezone}) for {span}"

    @admin.display(boolean=True)
    def open_now(self, window: MaintenanceWindow) -> bool:
        return open_until(window, timezone.now()) is not None

    @admin.action(description="End the selected windows now", permissions=["change"])
    def end_now(self, request: HttpRequest, windows: QuerySet[MaintenanceWindow]) -> None:
        ended = end_windows(windows, timezone.now(), actor_of(request))
        self.message_user(request, f"Ended {counted(ended, 'open window')}.")


def _narrowed(row: Rule | MaintenanceWindow, names: list[str]) -> str:
    values = {name: value for name in names if (value := getattr(row, name))}
    parts = [
        f"{name} {' or '.join(one) if name == 'tags' else one}" for name, one in values.items()
    ]
    return ", ".join(parts) or "Everything"


@admin.register(DigestSettings)
class DigestSettingsAdmin(TruantAdmin):
    intro = "It is also sent when all is clear."
    form = DigestSettingsForm
    team_admins_may = MANAGE
    fields = ["to", "at", "timezone"]
    list_display = ["__str__", "at", "timezone", "origin"]
    save_operation = staticmethod(save_digest_settings)
    delete_operation = staticmethod(delete_digest_settings)

    def has_add_permission(self, request: HttpRequest) -> bool:
        has_room = access_of(request).has_teams or not DigestSettings.objects.exists()
        return has_room and self.has_change_permission(request)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return bool(obj and obj.team_id) and super().has_delete_permission(request, obj)

    def render_change_form(self, request: HttpRequest, context: Any, *args: Any, **kw: Any) -> Any:
        if not access_of(request).has_teams:
            context |= {"title": "Digest", "subtitle": None, "has_no_list": True}
        return super().render_change_form(request, context, *args, **kw)

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if access_of(request).has_teams:
            return super().changelist_view(request, extra_context)
        if only := DigestSettings.objects.first():
            return redirect("admin:notifications_digestsettings_change", only.pk)
        if self.has_add_permission(request):
            return redirect("admin:notifications_digestsettings_add")
        return super().changelist_view(request, extra_context)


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
