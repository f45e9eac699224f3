from django.core.exceptions import ValidationError
from django.db import models

from scanner import validators
from scanner.matchers import parse_matchers, validate_series
from truant.catalog.configuration import ConfigurationRow
from truant.catalog.models import (
    MAX_ENVIRONMENT_NAME,
    MAX_SERVICE_NAME,
    MAX_TASK_NAME,
    Service,
    Task,
)
from truant.catalog.validators import validate_header_value, validate_headers, validate_url
from truant.judge.facts import DEFAULT_ENVIRONMENT, TaskKey
from truant.judge.schedules.errors import ScheduleError
from truant.judge.schedules.schedule import check_schedule


class Connection(ConfigurationRow):
    """Where Truant reads metrics: a PromQL store, or an application's own metrics page."""

    SECRET_FIELDS = ("url", "username", "password", "bearer_token", "headers")
    VARIABLE_FIELDS = ("ca_file",)

    class Kind(models.TextChoices):
        PROMETHEUS = "prometheus", "A store that answers PromQL"
        SCRAPE = "scrape", "An application's own metrics URL"

    class Profile(models.TextChoices):
        GAUGES = "gauges", "Schedule gauges"
        KUBERNETES = "kubernetes", "Kubernetes CronJobs"

    name = models.CharField(max_length=100, unique=True)
    kind = models.CharField(max_length=16, choices=Kind, default=Kind.PROMETHEUS)
    profile = models.CharField(max_length=16, choices=Profile, default=Profile.GAUGES)
    url = models.CharField("URL", max_length=2000, validators=[validate_url])
    username = models.CharField(max_length=200, blank=True, help_text="For basic authentication")
    password = models.CharField(max_length=2000, blank=True)
    bearer_token = models.TextField(blank=True, validators=[validate_header_value])
    headers = models.JSONField(default=dict, blank=True, validators=[validate_headers])
    ca_file = models.CharField(
        "CA file", max_length=1000, blank=True, help_text="Certificates to trust, as a PEM file"
    )
    timeout = models.FloatField(
        default=15, validators=[validators.validate_timeout], help_text="For each query"
    )
    service_label = models.CharField(
        max_length=200,
        default="service_name",
        validators=[validators.validate_label],
        help_text="Where a series lacks it, its job label is used",
    )
    environment_label = models.CharField(
        max_length=200,
        default="deployment_environment_name",
        validators=[validators.validate_label],
        help_text="Where a series lacks it, the environment is production",
    )
    task_label = models.CharField(
        max_length=200, default="task", validators=[validators.validate_label]
    )
    selector = models.CharField(
        max_length=1000,
        blank=True,
        validators=[validators.validate_selector],
        help_text='Label matchers that narrow every query, such as cluster="eu"',
    )
    answered = models.FloatField(
        null=True, editable=False, help_text="When the last pass read it; unset if that failed"
    )

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        if self.bearer_token and (self.username or self.password):
            raise ValidationError({"bearer_token": "Give a token or a user name, not both."})
        if self.kind != self.Kind.SCRAPE:
            return
        if self.profile == self.Profile.KUBERNETES:
            message = "CronJobs are read from a Prometheus that scrapes kube-state-metrics."
            raise ValidationError({"profile": f"{message} Use the kind prometheus."})
        try:
            parse_matchers(self.selector)
        except ValidationError as error:
            raise ValidationError({"selector": error}) from None


class Timestamp(ConfigurationRow):
    """A task that shows only as the time of its last success, in a gauge of any name."""

    service = models.CharField(max_length=MAX_SERVICE_NAME)
    environment = models.CharField(max_length=MAX_ENVIRONMENT_NAME, default=DEFAULT_ENVIRONMENT)
    name = models.CharField(max_length=MAX_TASK_NAME, help_text="The task's name")
    connection = models.ForeignKey(Connection, models.SET_NULL, null=True, related_name="+")
    metric = models.CharField(
        max_length=1000,
        validators=[validate_series],
        help_text='Such as backup_last_success_seconds{job="db"}. Its value is in Unix seconds',
    )
    schedule = models.CharField(max_length=500, blank=True, help_text="Cron or systemd OnCalendar")
    every = models.FloatField(null=True, blank=True, help_text="A period from its last success")
    timezone = models.CharField("time zone", max_length=64, default="UTC")
    dialect = models.CharField(max_length=16, default="cron")
    declared = models.FloatField(
        default=0, editable=False, help_text="It is judged from its first due time after this"
    )

    class Meta:
        ordering = ["service", "environment", "name"]
        constraints = [
            models.UniqueConstraint(
                fields=["service", "environment", "name"],
                name="one_timestamp",
                violation_error_message="Another timestamp of this service has this name.",
            )
        ]

    def __str__(self) -> str:
        return f"{self.name} in {self.service} ({self.environment})"

    @property
    def key(self) -> TaskKey:
        return TaskKey(self.service, self.environment, self.name)

    def check_schedule(self, now: float) -> None:
        """Raises ValidationError, keyed by the field that is wrong."""
        try:
            check_schedule(self.schedule, self.timezone, self.dialect, self.every, now=now)
        except ScheduleError as error:
            raise ValidationError({error.field: str(error)}) from None


class ScrapeHistory(models.Model):
    """The recent samples of a scrape connection, which has no store to keep them."""

    connection = models.OneToOneField(
        Connection, models.CASCADE, primary_key=True, related_name="+"
    )
    samples = models.BinaryField()

    class Meta:
        verbose_name_plural = "scrape histories"

    def __str__(self) -> str:
        return str(self.connection_id)


class LastAnswer(models.Model):
    """What came of one poll's last turn at one of its connections."""

    connection = models.ForeignKey(Connection, models.CASCADE, "+", db_index=False)
    poll = models.CharField(max_length=32)
    at = models.FloatField(null=True, help_text="When it answered; unset if it failed")
    services = models.JSONField(help_text="The name and environment of each that it last showed")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["connection", "poll"], name="one_answer")]

    def __str__(self) -> str:
        return f"{self.poll} {self.connection_id}"


class SourceState(models.Model):
    """What one metric source last found and remembers about either a service or a task."""

    source = models.CharField(max_length=32)
    # The unique constraints below index these two columns.
    service = models.ForeignKey(Service, models.CASCADE, "+", null=True, db_index=False)
    task = models.ForeignKey(Task, models.CASCADE, "+", null=True, db_index=False)
    memory = models.TextField()
    facts = models.TextField(default="")
    due_times = models.TextField(db_default="", help_text="What a task's record still waits for")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["service", "source"], name="one_service_state"),
            models.UniqueConstraint(fields=["task", "source"], name="one_task_state"),
        ]

    def __str__(self) -> str:
        return f"{self.source} {self.pk}"
