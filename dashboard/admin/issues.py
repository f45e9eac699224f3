"""Issues and their history: read-only, with triage through the ledger."""

from datetime import timedelta
from typing import Any

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html

from dashboard.admin.frame.base import ReadOnlyAdmin
from issues import ledger
from issues.aspects import stamp_of
from issues.events import Triage
from issues.freshness import judged_until
from issues.models import Action, HistoryEntry, Issue
from issues.transition import Refused
from truant.wording import counted


def _triage(name: str, action: Action, label: str, lasting: timedelta | None = None) -> Any:
    def run(page: ReadOnlyAdmin, request: HttpRequest, issues: QuerySet[Issue]) -> None:
        now = timezone.now()
        seen = {pk: _episode_seen(request, pk) for pk in issues.values_list("pk", flat=True)}
        stamps = {pk: stamp for pk in seen if (stamp := request.POST.get(f"stamp-{pk}"))}
        triage = Triage(action, request.user.get_username(), until=lasting and now + lasting)  # type: ignore[arg-type]
        try:
            changed = len(ledger.triage(seen, triage, now, stamps))
        except Refused as error:
            page.message_user(request, f"{error} Nothing changed.", messages.ERROR)
        else:
            page.message_user(request, f"{action.label} {counted(changed, 'issue')}.")

    run.__name__ = name
    return admin.action(run, description=label, permissions=["change"])


def _episode_seen(request: HttpRequest, pk: int) -> int | None:
    """The episode that the list showed for this issue, or None if it was on another page."""
    text = request.POST.get(f"episode-{pk}", "")
    return int(text[:10]) if text.isdecimal() else None


@admin.register(Issue)
class IssueAdmin(ReadOnlyAdmin):
    has_audit_log = False
    intro = "To change the status of issues, tick them in the list and choose an action."
    team_admins_may = ("view", "change")
    list_display = ["id", "kind", "task", "service", "status", "severity", "seen"]
    list_display_links = ["id", "kind"]
    list_filter = ["status", "severity", "kind", "holds"]
    list_select_related = ["service", "task"]
    search_fields = ["task__name", "service__name"]
    ordering = ["-id"]
    fields = [
        *("kind", "service", "task", "status", "severity", "holds", "expected", "summary"),
        *("episode", "since", "changed_at", "resolved_by", "snoozed_until"),
        *("acknowledged_by", "assigned_to", "details", "entries"),
    ]
    actions = [
        _triage("acknowledge", Action.ACKNOWLEDGED, "Acknowledge selected issues"),
        _triage("resolve", Action.RESOLVED, "Resolve selected issues"),
        _triage("ignore", Action.IGNORED, "Ignore selected issues"),
        _triage("reopen", Action.REOPENED, "Reopen selected issues"),
        _triage("snooze_hour", Action.SNOOZED, "Snooze for an hour", timedelta(hours=1)),
        _triage("snooze_day", Action.SNOOZED, "Snooze for a day", timedelta(days=1)),
    ]

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        """Looks up once, for the whole list, until when Truant has judged."""
        changelist, until = super().get_changelist_instance(request), judged_until(timezone.now())
        for issue in changelist.result_list:
            issue.judged_until = until
        return changelist

    def view_on_site(self, issue: Issue) -> str:
        return issue.get_absolute_url()

    def assigned_to(self, issue: Issue) -> str:
        """Django would link to the user's page, which a team's admin cannot open."""
        return str(issue.assignee or "-")

    def expected(self, issue: Issue) -> str:
        return issue.explain(timezone.now()).expected

    @admin.display(description="Seen")
    def summary(self, issue: Issue) -> str:
        now = timezone.now()
        return issue.explain(now, judged_until(now)).seen

    def seen(self, issue: Any) -> str:
        """The summary, and how the issue stood, so that an outdated action can be refused."""
        html = (
            '{0}<input type="hidden" name="episode-{1}" value="{2}">'
            '<input type="hidden" name="stamp-{1}" value="{3}">'
        )
        summary = issue.explain(timezone.now(), issue.judged_until).seen
        return format_html(html, summary, issue.pk, issue.episode, stamp_of(issue))

    @admin.display(description="History")
    def entries(self, issue: Issue) -> str:
        url = reverse("admin:issues_historyentry_changelist", query={"issue__id__exact": issue.pk})
        return format_html('<a href="{}">Every change of this issue</a>', url)


@admin.register(HistoryEntry)
class HistoryAdmin(ReadOnlyAdmin):
    team_admins_may = ("view",)
    linked_by = ["issue__id__exact"]
    has_audit_log = False
    list_display = ["at", "issue", "action", "by", "episode", "note"]
    list_filter = ["action"]
    show_full_result_count = False
    list_select_related = ["issue__service", "issue__task"]
    ordering = ["-id"]
    sortable_by = ()
    fields = ["at", "issue", "action", "by", "owner", "episode", "note", "severity"]
