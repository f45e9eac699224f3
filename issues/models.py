"""Issues, their history, and Truant's records of its own faults."""

from datetime import datetime
from typing import NamedTuple

from django.conf import settings
from django.db import models

from truant.catalog.models import Service, Severity, Task
from truant.judge.clocks import host_clocks
from truant.judge.durations import duration_in_words
from truant.judge.endings import BY_A_RUN, MAX_REASON, Ending, Reason
from truant.judge.evidence import Explanation, IssueEvidence, Phrases
from truant.judge.kinds import MAX_KIND_NAME, Kind, issue_kind_choices

WORST_AND_OLDEST_FIRST = ("rank", "since", "id")
"""The inbox's order. Within one status, an index gives it."""
ISSUE_SEARCH_FIELDS = (
    "task__name",
    "task__tags",
    "task__description",
    "service__name",
    "details__error",
)
TRUANT = "truant"


class Status(models.TextChoices):
    OPEN = "open"
    SNOOZED = "snoozed"
    IGNORED = "ignored"
    RESOLVED = "resolved"


class Action(models.TextChoices):
    OPENED = "opened"
    REOPENED = "reopened"
    RESOLVED = "resolved"
    IGNORED = "ignored"
    SNOOZED = "snoozed"
    WOKE = "woke"
    WORSENED = "worsened"
    COMMENTED = "commented"
    ACKNOWLEDGED = "acknowledged"
    UNACKNOWLEDGED = "unacknowledged"
    ASSIGNED = "assigned"
    UNASSIGNED = "unassigned"


class Undo(models.TextChoices):
    """The two history entries of an undone action. They cancel out, so figures count neither."""

    TAKEN_BACK = "taken_back"
    TAKES_BACK = "takes_back"


class Fold(NamedTuple):
    """How upstream problems explain an issue in its current episode. Times are Unix seconds."""

    causes: list[int]
    """The ids of those issues, the furthest upstream first. Empty once it has been released."""
    ended: float | None = None
    """When the last of them ended."""
    until: float | None = None
    """Once they have: when the task's chance to recover by itself is over."""
    released: float | None = None
    """When it began to stand alone again."""


def _index_where_set(field: str, name: str) -> models.Index:
    """Most rows refer to no user, and writing those should cost no index entry."""
    return models.Index(fields=[field], condition=models.Q((f"{field}__isnull", False)), name=name)


class Issue(models.Model):
    """One kind of problem with one task or service. Only `issues.transition` changes it.

    The row is never replaced: when the problem comes back, that is its next episode.
    """

    fingerprint = models.CharField(max_length=64, unique=True)
    kind = models.CharField(max_length=MAX_KIND_NAME, choices=issue_kind_choices)
    service = models.ForeignKey(Service, models.PROTECT, related_name="issues")
    task = models.ForeignKey(Task, models.PROTECT, null=True, related_name="issues")

    status = models.CharField(max_length=8, choices=Status)
    severity = models.CharField(max_length=8, choices=Severity)
    rank = models.GeneratedField(
        expression=models.Case(
            *(models.When(severity=name, then=rank) for rank, name in enumerate(Severity.values))
        ),
        output_field=models.SmallIntegerField(),
        db_persist=True,
        help_text="Sorts the worst first",
    )
    holds = models.BooleanField(help_text="The last verdict that was not unknown")
    episode = models.PositiveIntegerField(default=1)
    anchors = models.JSONField(default=dict, help_text="By each source that saw this episode")
    occurrences = models.JSONField(
        default=dict, db_default={}, help_text="By source, the runs or lanes already counted"
    )
    returned = models.BooleanField(default=False, help_text="It came back after being resolved")
    since = models.DateTimeField()
    details = models.JSONField(default=dict)
    runbook = models.CharField(max_length=2000, blank=True)
    judged_under = models.JSONField(
        null=True, help_text="The thresholds, if not built in, under which it last held"
    )

    changed_at = models.DateTimeField(help_text="The last change of status")
    cleared_at = models.DateTimeField(null=True)
    seen_until = models.DateTimeField(
        null=True, help_text="When Truant lost sight of the problem or, if a run ended it, when"
    )
    ended = models.JSONField(null=True, help_text="Why it stopped holding: an `Ending`")
    resolved_by = models.CharField(max_length=200, blank=True)
    dismissed_at = models.DateTimeField(null=True, help_text="When a person last resolved it")
    snoozed_until = models.DateTimeField(null=True)

    acknowledged_by = models.CharField(
        max_length=200, blank=True, default="", db_default="", help_text="Who took this episode on"
    )
    acknowledger = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.SET_NULL,
        null=True,
        related_name="+",
        db_index=False,
        help_text="The account of `acknowledged_by`, if they have one",
    )
    assignee = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+", db_index=False
    )

    folding = models.JSONField(null=True, help_text="How upstream problems explain it: a `Fold`")
    folded_under = models.ForeignKey(
        "self",
        models.SET_NULL,
        null=True,
        related_name="folded",
        db_index=False,
        help_text="The one of those that it is shown under. It may be another team's",
    )

    class Meta:
        indexes = [
            models.Index(fields=["status", "rank", "since"], name="issue_worst_first"),
            models.Index(fields=["status", "changed_at"], name="issue_latest_first"),
            models.Index(fields=["holds", "status"], name="issue_holding"),
            _index_where_set("acknowledger", "issue_by_acknowledger"),
            _index_where_set("assignee", "issue_by_assignee"),
            _index_where_set("folded_under", "issue_by_cause"),
        ]
        constraints = [
            models.CheckConstraint(
                name="snoozed_has_an_end",
                condition=models.Q(status="snoozed", snoozed_until__isnull=False)
                | (~models.Q(status="snoozed") & models.Q(snoozed_until__isnull=True)),
            ),
            models.CheckConstraint(
                name="resolved_by_someone",
                condition=models.Q(status="resolved") ^ models.Q(resolved_by=""),
            ),
        ]

    def __str__(self) -> str:
        return f"{self.get_kind_display()}: {self.task or self.service}"

    def get_absolute_url(self) -> str:
        return f"/issues/{self.pk}/"

    @property
    def url(self) -> str:
        return settings.SITE_URL + self.get_absolute_url()

    @property
    def acknowledge_path(self) -> str:
        """It names the episode, so that an old message cannot acknowledge a later one."""
        return f"{self.get_absolute_url()}ack/{self.episode}/"

    @property
    def acknowledge_url(self) -> str:
        return settings.SITE_URL + self.acknowledge_path

    @property
    def is_over(self) -> bool:
        """A snoozed or ignored issue can be over without being resolved."""
        return self.status == Status.RESOLVED or not self.holds

    @property
    def awaits_acknowledgement(self) -> bool:
        return not (self.acknowledged_by or self.is_over)

    @property
    def is_taken(self) -> bool:
        """Someone is on it now. `acknowledged_by` also stays once the episode is over."""
        return bool(self.acknowledged_by) and not self.is_over

    @property
    def fold(self) -> Fold | None:
        return Fold(**self.folding) if self.folding else None

    @property
    def stands(self) -> bool:
        """It is open, and its problem holds."""
        return self.status == Status.OPEN and self.holds

    @property
    def evidence(self) -> IssueEvidence:
        return Kind(self.kind).evidence.from_details(self.details)

    @property
    def ending(self) -> Ending | None:
        """None while it holds, and if it stopped before Truant recorded endings."""
        stored = self.ended
        return Ending(Reason(stored["reason"]), stored["note"], stored["by"]) if stored else None

    @ending.setter
    def ending(self, ending: Ending | None) -> None:
        self.ended = ending and {
            "reason": ending.reason.value,
            "note": ending.note,
            "by": ending.by,
        }

    @property
    def ended_at(self) -> datetime | None:
        """When the problem ended. `cleared_at` is when Truant found out, which may be later."""
        by_a_run = self.ending is not None and self.ending.reason in BY_A_RUN
        return (by_a_run and self.seen_until) or self.cleared_at

    def counted_until(self, judged_until: datetime | None = None) -> datetime | None:
        """The moment at which its figures stopped, or None if they still count up.

        `judged_until` comes from `issues.blindness`, and is set while Truant judges nothing.
        """
        stopped = self.seen_until or self.cleared_at
        return stopped or (judged_until and max(judged_until, self.since))

    def explain(self, now: datetime, judged_until: datetime | None = None) -> Explanation:
        """What was expected and what was seen. Unless it is seen to hold now, in the past tense."""
        until = self.counted_until(judged_until)
        expected, seen = self.evidence.explain(Phrases((until or now).timestamp(), bool(until)))
        if wrong_clocks := self.details.get(host_clocks.DETAIL):
            seen += f"; {wrong_clocks}"
        if until and self.holds:
            age = duration_in_words((now - until).total_seconds())
            seen += f". That was {age} ago, when Truant could last see it"
        return Explanation(expected, seen)


class OutboxRow(models.Model):
    """News that waits to be routed to channels.

    It is written in the same transaction as the change that it describes, so a crash cannot
    lose an alert.
    """

    at = models.DateTimeField()
    severity = models.CharField(max_length=8, choices=Severity)
    pass_token = models.CharField(
        max_length=32, blank=True, help_text="Its pass is under way while a lease has this token"
    )
    routed = models.BooleanField(default=False)

    class Meta:
        abstract = True


class HistoryEntry(OutboxRow):
    issue = models.ForeignKey(Issue, models.CASCADE, related_name="history")
    action = models.CharField(max_length=16, choices=Action)
    by = models.CharField(max_length=200, help_text="Their name at the time")
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.SET_NULL,
        null=True,
        related_name="+",
        db_index=False,
        help_text="The account of `by`, if they have one",
    )
    owner = models.CharField(
        max_length=200,
        blank=True,
        default="",
        db_default="",
        help_text="Whom it was assigned to, or whose acknowledgement was given or taken back",
    )
    note = models.TextField(blank=True)
    until = models.DateTimeField(null=True, help_text="When the snooze that it began was to end")
    episode = models.PositiveIntegerField()
    reason = models.CharField(max_length=MAX_REASON, blank=True, help_text="Why Truant resolved it")
    announce = models.BooleanField(help_text="False for what people did and for quiet resolves")
    details = models.JSONField(
        null=True, help_text="If it is announced, the issue's evidence at that moment"
    )
    in_hindsight = models.BooleanField(
        default=False,
        db_default=False,
        help_text="Its episode was already over when Truant learnt of it",
    )
    undo = models.CharField(max_length=10, choices=Undo, blank=True, default="", db_default="")

    class Meta:
        ordering = ["id"]
        verbose_name_plural = "history"
        indexes = [
            models.Index(fields=["id"], condition=models.Q(routed=False), name="history_outbox"),
            models.Index(fields=["action", "at"], name="history_by_action"),
            _index_where_set("user", "history_by_user"),
        ]

    def __str__(self) -> str:
        return f"{self.action} by {self.by}"


class UndoableAction(models.Model):
    """What a user did to some issues on a page. `issues.undo` keeps it for an hour."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    at = models.DateTimeField(db_index=True)
    action = models.CharField(max_length=16, choices=Action)
    summary = models.TextField(help_text='Such as "Resolved 2 issues."')
    subjects = models.TextField(help_text="The names of the first few of its issues")
    caution = models.TextField(blank=True, help_text="Why acknowledging may be the better action")
    reversals = models.JSONField(help_text="For each issue, a `Reversal`")
    is_undone = models.BooleanField(default=False)

    def __str__(self) -> str:
        return self.summary


class Notice(OutboxRow):
    """A message about a fault in Truant itself, or about the end of one."""

    WITHOUT_END = ("gap:", "unsent:")
    """How the topics start that tell of something past, and so are never followed by an end."""

    topic = models.CharField(max_length=200, help_text="Shared by a fault and its end")
    title = models.TextField()
    text = models.TextField()
    # Not a foreign key, because a fault's end must be told even if its team has been deleted.
    team_id = models.BigIntegerField(null=True, help_text="The team whose channels are told")
    for_instance = models.BooleanField(
        default=True, db_default=True, help_text="Whether the channels with no team are told"
    )

    class Meta:
        ordering = ["id"]
        indexes = [
            models.Index(fields=["id"], condition=models.Q(routed=False), name="notice_outbox")
        ]

    def __str__(self) -> str:
        return self.title


class BlindSpot(models.Model):
    """A store, service or task that the last pass could not get data about."""

    topic = models.CharField(max_length=200, unique=True)
    text = models.TextField()
    since = models.DateTimeField()
    service = models.ForeignKey(Service, models.CASCADE, null=True)
    store = models.CharField(max_length=200, blank=True, help_text="The connection that is down")
    owner = models.CharField(max_length=100, blank=True, help_text="Who will find that it is over")

    class Meta:
        ordering = ["-store", "since", "id"]

    def __str__(self) -> str:
        return self.text


class NoticedFault(models.Model):
    """A cause of blindness that has had its notice, and has not ended."""

    topic = models.CharField(max_length=200, unique=True)
    owner = models.CharField(max_length=100, blank=True, help_text="Who will find that it is over")
    title = models.TextField()
    store = models.CharField(max_length=200, blank=True, help_text="The connection that is down")
    since = models.DateTimeField()
    noticed_at = models.DateTimeField(help_text="The time of its latest notice")
    notices = models.PositiveIntegerField(default=1)

    def __str__(self) -> str:
        return self.title
