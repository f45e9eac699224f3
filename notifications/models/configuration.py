"""What people set up: channels, rules, maintenance windows and digests."""

from collections.abc import Callable, Collection
from datetime import datetime, time
from zoneinfo import ZoneInfo

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import models
from django.db.models import F, Q
from django.db.models.functions import Coalesce
from django.utils.timezone import now

from issues.models import Issue
from notifications import validators
from notifications.channels import restrictions
from notifications.channels.kinds import KINDS, kind_choices, kind_of
from notifications.models.revision import RoutingState
from truant.catalog.configuration import ConfigurationRow
from truant.catalog.models import (
    MAX_ENVIRONMENT_NAME,
    MAX_SERVICE_NAME,
    MAX_TASK_NAME,
    HasAddress,
    Service,
    Severity,
    Team,
    TeamOwned,
    unique_for_each_owner,
)
from truant.catalog.tags import TagsField
from truant.catalog.validators import validate_headers, validate_printable
from truant.judge.kinds import MAX_KIND_NAME, issue_kind_choices
from truant.judge.patterns import matches
from truant.judge.schedules.errors import ScheduleError
from truant.judge.schedules.schedule import check_schedule
from truant.judge.schedules.zones import parse_zone
from truant.judge.times import YEARS_ALLOWED, is_in_allowed_years
from truant.private_networks import PrivateAddress


class Channel(ConfigurationRow, TeamOwned, HasAddress):
    ADDRESS_FIELDS = ("url", "kind", "headers")
    SECRET_FIELDS = SENT_SECRETS = ("url", "secret", "headers")
    VARIABLE_FIELDS = ("to",)

    name = models.CharField(max_length=100)
    kind = models.CharField(max_length=32, choices=kind_choices)
    url = models.CharField("URL", max_length=4000, blank=True)
    to = models.JSONField(default=list, blank=True, validators=[validators.validate_addresses])
    secret = models.CharField(max_length=500, blank=True, help_text="Signs a webhook's body")
    headers = models.JSONField(default=dict, blank=True, validators=[validate_headers])
    notices = models.BooleanField(default=True, help_text="Tell it when Truant itself is impaired")
    output = models.BooleanField(
        default=True, db_default=True, help_text="Show it a job's error and last lines of output"
    )
    has_had_rule = models.BooleanField(
        default=False,
        db_default=False,
        editable=False,
        help_text="With no rule, it then gets nothing instead of everything",
    )
    awaits_rule_until = models.FloatField(
        null=True,
        editable=False,
        help_text="Until then, or its first rule, a new pager is not paged for older problems",
    )

    class Meta:
        ordering = ["name"]
        constraints = unique_for_each_owner(
            "name", name="one_channel", message="A channel with this name already exists."
        )

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        if self.kind not in KINDS:
            return
        self.url = self.url.strip()
        used = KINDS[self.kind].fields
        errors = {
            name: f"A channel of the kind {self.kind} does not use this."
            for name in ("to", *self.SECRET_FIELDS)
            if name not in used and getattr(self, name)
        }
        if not getattr(self, used[0]):
            errors[used[0]] = f"A channel of the kind {self.kind} needs this."
        else:
            try:
                if self.has_new_restricted_address:
                    restrictions.check_new_url(self)
                kind_of(self).check_url(self.url)
            except PrivateAddress as error:
                errors["url"] = str(error)
            except ValidationError as error:
                errors["url"] = error.messages[0]
        if errors:
            raise ValidationError(errors)

    @classmethod
    def follow_owners(cls, team_of: Callable[[str], Team | None]) -> None:
        RoutingState.request_catch_up()

    @property
    def full_name(self) -> str:
        """Tells it from another team's channel of the same name."""
        return f"{self.name} of {self.team}" if self.team else self.name

    @property
    def pages(self) -> bool:
        """Whether it is a pager: it keeps incidents, and so gets one message for each issue."""
        return self.kind in KINDS and kind_of(self).is_pager

    def awaits_rule(self, now: float) -> float | None:
        """When its wait for a first rule ends, if it is still waiting."""
        until = self.awaits_rule_until
        return until if until and now < until and not self.has_had_rule else None


def _pattern_field(max_length: int) -> "models.CharField[str, str]":
    help_text = "A name or a pattern; blank for all"
    return models.CharField(max_length=max_length, blank=True, help_text=help_text)


class Scoped(ConfigurationRow, TeamOwned):
    """Applies to the issues that fit all of its patterns."""

    service = _pattern_field(MAX_SERVICE_NAME)
    environment = _pattern_field(MAX_ENVIRONMENT_NAME)
    task = _pattern_field(MAX_TASK_NAME)

    class Meta:
        abstract = True

    def covers(self, issue: Issue) -> bool:
        return self.covers_task(issue.service, issue.task.name if issue.task else "")

    def covers_task(self, service: Service, task: str) -> bool:
        """`task` is blank for a service's own issues."""
        return _fits(self.task, task) and self.reaches(service)

    def reaches(self, service: Service) -> bool:
        """Whether it is about this service, though perhaps only about some of its tasks."""
        return (
            self.reaches_services_of(service.team_id)
            and _fits(self.service, service.name)
            and _fits(self.environment, service.environment)
        )


def _fits(pattern: str, name: str) -> bool:
    return matches(pattern, name) if "*" in pattern else pattern in ("", name)


class Rule(Scoped):
    name = models.CharField(max_length=100)
    channels = models.ManyToManyField(Channel, related_name="rules")
    kind = models.CharField(max_length=MAX_KIND_NAME, blank=True, choices=issue_kind_choices)
    tags = TagsField(default=list, db_default="", blank=True)
    min_severity = models.CharField(
        "lowest severity", max_length=8, choices=Severity, default=Severity.INFO
    )
    recoveries = models.BooleanField(default=True, help_text="Say when a problem is over")
    after = models.FloatField(
        default=0,
        db_default=0,
        validators=[validators.validate_span],
        help_text="Tell of a problem only once it has stood this long, unacknowledged",
    )
    cooldown = models.FloatField(
        default=0,
        validators=[validators.validate_span],
        help_text="After it fires, further news waits this long",
    )
    remind_every = models.FloatField(
        null=True,
        blank=True,
        validators=[validators.validate_span],
        help_text="Repeat what is still open; blank for never",
    )
    fired_at = models.FloatField(null=True, editable=False)

    class Meta:
        ordering = ["name"]
        constraints = unique_for_each_owner(
            "name", name="one_rule", message="A rule with this name already exists."
        )

    def __str__(self) -> str:
        return self.name

    def covers(self, issue: Issue) -> bool:
        tags = issue.task.tags if issue.task else []
        return self.kind in ("", issue.kind) and self.covers_tags(tags) and super().covers(issue)

    def covers_tags(self, tags: Collection[str]) -> bool:
        return not self.tags or any(tag in tags for tag in self.tags)


# False only for a window that opens once, was ended early, and has not been moved later since.
MAY_OPEN_AGAIN = (
    Q(ended_at=None) | ~Q(schedule="") | Q(start__gt=F("ended_at")) | Q(end__gt=F("planned_end"))
)


class MaintenanceWindow(Scoped):
    """Once, from `start` to `end`, or for `duration` from each due time of `schedule`."""

    ALSO_AUDITED = ("ended_at",)

    name = models.CharField(max_length=100, blank=True)
    reason = models.CharField(
        max_length=200,
        blank=True,
        default="",
        db_default="",
        validators=[validate_printable],
        help_text="Everyone who sees the window can read it",
    )
    start = models.DateTimeField(null=True, blank=True, help_text="Blank for at once")
    end = models.DateTimeField(null=True, blank=True)
    schedule = models.CharField(max_length=500, blank=True, help_text="Cron: when it opens")
    duration = models.FloatField(
        null=True,
        blank=True,
        validators=[validators.validate_span],
        help_text="How long it stays open each time",
    )
    timezone = models.CharField(
        "time zone", max_length=64, default="UTC", validators=[validators.validate_zone]
    )
    opened_by = models.CharField(max_length=200, blank=True, editable=False)
    ended_at = models.DateTimeField(
        "ended early", null=True, editable=False, help_text="When someone last ended an opening"
    )
    ended_by = models.CharField(max_length=200, blank=True, default="", editable=False)
    planned_end = models.DateTimeField(
        null=True, editable=False, help_text="When that opening would otherwise have ended"
    )

    class Meta:
        ordering = ["id"]
        constraints = unique_for_each_owner(
            "name",
            name="one_window_by_name",
            message="Another maintenance window has this name.",
            among=~Q(name=""),
        )

    def __str__(self) -> str:
        return self.name or f"Maintenance of {self.service_in_words}"

    @classmethod
    def spent(cls, now: datetime) -> Q:
        return Q(end__lte=now) | ~MAY_OPEN_AGAIN

    @property
    def patterns(self) -> list[str]:
        return [self.service, self.environment, self.task]

    @property
    def service_in_words(self) -> str:
        return "every service" if self.service in ("", "*") else self.service

    @property
    def scope_in_words(self) -> str:
        place = self.service_in_words + (f" in {self.environment}" if self.environment else "")
        return f"{self.task} of {place}" if self.task else place

    def clean(self) -> None:
        # Django calls this even when a field failed to parse, and leaves that value as text.
        if isinstance(self.start, str) or isinstance(self.end, str):
            return
        for name, moment in {"start": self.start, "end": self.end}.items():
            if moment and not is_in_allowed_years(moment.timestamp()):
                raise ValidationError({name: YEARS_ALLOWED})
        if self.start and self.end and self.end <= self.start:
            raise ValidationError({"end": "The end must come after the start."})
        if self.schedule:
            self._clean_schedule()
        elif self.duration:
            raise ValidationError({"duration": "A duration goes with a schedule. Or give an end."})
        elif not self.end:
            raise ValidationError({"end": "Give an end, or a schedule and a duration."})

    def _clean_schedule(self) -> None:
        if not self.duration:
            raise ValidationError({"duration": "Say how long the window stays open each time."})
        try:
            check_schedule(self.schedule, self.timezone, now=now().timestamp())
        except ScheduleError as error:
            if error.field != "timezone":
                raise ValidationError({"schedule": str(error)}) from None


class DigestSettings(ConfigurationRow, TeamOwned):
    """When a digest is mailed, and to whom. The instance may have one, and so may each team."""

    VARIABLE_FIELDS = ("to",)

    at = models.TimeField("sent at", default=time(8), help_text="The local time of day")
    timezone = models.CharField(
        "time zone",
        max_length=64,
        blank=True,
        validators=[validators.validate_zone],
        help_text="Blank for the TIME_ZONE setting",
    )
    to = models.JSONField(default=list, blank=True, validators=[validators.validate_addresses])

    class Meta:
        verbose_name_plural = "digest settings"
        constraints = [
            models.UniqueConstraint(
                Coalesce("team", 0, output_field=models.BigIntegerField()),
                name="one_digest_row",
                violation_error_message="This digest is already set up. Change that one.",
            )
        ]

    def __str__(self) -> str:
        return f"Digest of {self.team}" if self.team else "Digest settings"

    @classmethod
    def spent(cls, now: datetime) -> Q:
        return Q(to=[])

    @classmethod
    def current(cls, team: Team | None = None) -> "DigestSettings":
        return cls.objects.filter(team=team).first() or cls(team=team)

    @property
    def zone(self) -> ZoneInfo:
        return parse_zone(self.timezone) if self.timezone else ZoneInfo(settings.TIME_ZONE)
