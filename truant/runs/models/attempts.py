"""Each try of a run, as its job reported it. Only `ingest.merge` writes reported values."""

from django.db import models
from django.db.models import Case, F, Q, Value, When
from django.db.models.functions import Coalesce

from truant.catalog.models import Service, Task

MAX_RUN_ID = 200
MAX_LABEL = 200
MAX_UNIT = 100
OUTPUT_REMOVED_AT = 1e15
"""Stands in `output_at` once the cleanup has removed an output. It is later than any report, so
an event that is sent again cannot bring the output back."""


def marks_removed_output(moment: float) -> bool:
    """Correcting a clock shifts all of an attempt's moments, so the mark may have moved a bit."""
    return moment > OUTPUT_REMOVED_AT / 2


class State(models.TextChoices):
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    SKIPPED = "skipped"
    LOST = "lost"
    """Follows from the clock and the task's thresholds, so it is never stored."""


STORED_STATES = [state for state in State.values if state != State.LOST]


def _is_latest(ending: str, *others: str) -> Q:
    latest = Q(**{f"{ending}__isnull": False})
    for other in others:
        latest &= Q(**{f"{other}__isnull": True}) | Q(**{f"{other}__lte": F(ending)})
    return latest


# If an attempt reports several endings, the latest counts. On a tie, a failure beats a success,
# and a success beats a skip.
_FAILED = _is_latest("failed_at", "succeeded_at", "skipped_at")
_SUCCEEDED = _is_latest("succeeded_at", "skipped_at")
_SKIPPED = Q(skipped_at__isnull=False)
_ONLY_FAILED_ITEMS = Q(items_failed__gt=0) & (Q(items_processed=None) | Q(items_processed=0))
MAY_HAVE_RECOVERED = Q(outcome="succeeded") & (Q(attempt__gt=1) | Q(failed_at__isnull=False))
"""The successes that may have followed a failure. A plain success stays out of their index."""


class Attempt(models.Model):
    """One execution of a run. A run is the attempts that share a task and a `run_id`."""

    task = models.ForeignKey(Task, models.CASCADE, related_name="attempts", db_index=False)
    service = models.ForeignKey(Service, models.CASCADE, related_name="+", db_index=False)
    run_id = models.CharField(max_length=MAX_RUN_ID)
    attempt = models.IntegerField(db_default=1)

    first_at = models.FloatField(help_text="Its earliest event")
    started_at = models.FloatField(null=True)
    progress_at = models.FloatField(null=True)
    renewed_at = models.FloatField(null=True, help_text="Its time to run counts anew from here")
    succeeded_at = models.FloatField(null=True)
    failed_at = models.FloatField(null=True)
    skipped_at = models.FloatField(null=True)
    committed_at = models.FloatField(null=True)
    began = models.GeneratedField(
        expression=Coalesce("started_at", "first_at"),
        output_field=models.FloatField(),
        db_persist=True,
    )
    finished_at = models.GeneratedField(
        expression=Case(
            When(_FAILED, then="failed_at"),
            When(_SUCCEEDED, then="succeeded_at"),
            default="skipped_at",
        ),
        output_field=models.FloatField(null=True),
        db_persist=True,
        null=True,
    )
    outcome = models.GeneratedField(
        expression=Case(
            When(_FAILED | (_SUCCEEDED & _ONLY_FAILED_ITEMS), then=Value("failed")),
            When(_SUCCEEDED, then=Value("succeeded")),
            When(_SKIPPED, then=Value("skipped")),
            default=Value("running"),
        ),
        output_field=models.CharField(max_length=9),
        db_persist=True,
    )

    scheduled_for = models.FloatField(null=True)
    ad_hoc = models.BooleanField(db_default=False)
    final = models.BooleanField(null=True)
    intended = models.BooleanField(db_default=False)
    db_queries = models.BigIntegerField(null=True)
    component = models.CharField(max_length=MAX_LABEL, db_default="")
    host = models.CharField(max_length=MAX_LABEL, db_default="")
    cost_center = models.CharField(max_length=MAX_LABEL, db_default="")
    partition = models.CharField(max_length=MAX_LABEL, db_default="")

    # Events arrive in any order and the newest value wins, so each value is stored with its time.
    items_total = models.BigIntegerField(null=True)
    items_total_at = models.FloatField(null=True)
    items_processed = models.BigIntegerField(null=True)
    items_processed_at = models.FloatField(null=True)
    items_failed = models.BigIntegerField(null=True)
    items_failed_at = models.FloatField(null=True)
    exit_code = models.BigIntegerField(null=True)
    exit_code_at = models.FloatField(null=True)
    message = models.TextField(db_default="")
    message_at = models.FloatField(null=True)
    error = models.TextField(db_default="")
    error_at = models.FloatField(null=True)
    meta = models.TextField(db_default="", help_text="JSON")
    meta_at = models.FloatField(null=True)

    # The highest counts, and when each was first reached: a repeated count is no progress.
    processed_peak = models.BigIntegerField(null=True)
    processed_peak_at = models.FloatField(null=True)
    failed_peak = models.BigIntegerField(null=True)
    failed_peak_at = models.FloatField(null=True)

    # Judging sets this too, when a later run has overtaken it. Progress clears it.
    abandoned = models.BooleanField(
        db_default=False, help_text="It had no id of its own, and a later run has ended"
    )

    clock_offset = models.FloatField(
        null=True, help_text="What was taken off its times: the sender's clock was so far ahead"
    )

    # The scanner's notes on the attempt. No report changes the first two.
    asked_at = models.FloatField(null=True, help_text="When the completion URL was last asked")
    flagged_at = models.FloatField(null=True, help_text="When an issue first counted it as hung")
    settled = models.BooleanField(
        db_default=False, help_text="It never ended, and no pass need look at it again"
    )

    # Null rather than blank, so that adding the column did not rewrite the table.
    schedule_lane = models.TextField(
        null=True, help_text="The schedule that it declared, if its task has declared several"
    )

    # SQLite reads a row's columns in order, so the largest is last and slows no other.
    output_at = models.FloatField(null=True)
    output = models.TextField(db_default="")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["task", "run_id", "attempt"], name="one_attempt")
        ]
        indexes = [
            models.Index(fields=["outcome", "ad_hoc", "began"], name="attempt_newest"),
            models.Index(fields=["task", "outcome", "ad_hoc", "began"], name="attempt_by_task"),
            models.Index(
                fields=["service", "outcome", "ad_hoc", "began"], name="attempt_by_service"
            ),
            models.Index(
                fields=["component", "outcome", "ad_hoc", "began"],
                condition=Q(component__gt=""),
                name="attempt_by_component",
            ),
            models.Index(
                fields=["task", "partition", "outcome", "finished_at"],
                condition=Q(finished_at__isnull=False),
                name="attempt_endings",
            ),
            models.Index(
                fields=["task", "host", "partition", "finished_at"],
                condition=Q(outcome="failed", host__gt=""),
                name="attempt_failed_on_host",
            ),
            models.Index(
                fields=["began"],
                condition=Q(finished_at=None, committed_at=None, settled=False),
                name="attempt_open",
            ),
            models.Index(
                fields=["task", "succeeded_at"],
                condition=Q(succeeded_at__isnull=False, committed_at=None),
                name="attempt_unconfirmed",
            ),
            models.Index(
                fields=["committed_at"],
                condition=Q(finished_at=None, committed_at__isnull=False),
                name="attempt_unreported",
            ),
            models.Index(
                fields=["task", "succeeded_at"],
                condition=Q(succeeded_at__isnull=False, items_processed__isnull=False),
                name="attempt_counted",
            ),
            models.Index(
                fields=["outcome", "ad_hoc", "began"],
                condition=MAY_HAVE_RECOVERED,
                name="attempt_recovered",
            ),
        ]

    def __str__(self) -> str:
        return f"{self.run_id}, attempt {self.attempt}"


class UnjudgedFailure(models.Model):
    """An attempt whose failure no evaluation has seen yet. A success does not remove it.

    Or a success whose metrics have yet to be judged, although a later success may have been.
    """

    task = models.ForeignKey(Task, models.CASCADE, related_name="+", db_index=False)
    run_id = models.CharField(max_length=MAX_RUN_ID)
    attempt = models.IntegerField()
    is_overtaken_success = models.BooleanField(db_default=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["task", "run_id", "attempt"], name="one_unjudged")
        ]

    def __str__(self) -> str:
        return f"{self.run_id}, attempt {self.attempt}"


ATTEMPT_MOMENTS = tuple(
    field.name
    for field in Attempt._meta.fields
    if field.name.endswith("_at") and not field.generated
)
"""The columns that must move together when an attempt is dated anew."""


class Usage(models.Model):
    """What an attempt has used of one unit."""

    attempt = models.ForeignKey(Attempt, models.CASCADE, related_name="usage", db_index=False)
    unit = models.CharField(max_length=MAX_UNIT)
    amount = models.FloatField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["attempt", "unit"], name="one_usage")]

    def __str__(self) -> str:
        return f"{self.amount:g} {self.unit}"
