from urllib.parse import urlsplit

from django.core.exceptions import ValidationError
from django.db import models

from catalog.models import Service, Task
from scanner import validators


class Connection(models.Model):
    """A place to read metrics from."""

    class Kind(models.TextChoices):
        PROMETHEUS = "prometheus", "A store that answers PromQL"
        SCRAPE = "scrape", "An application's own metrics URL"

    class Profile(models.TextChoices):
        GAUGES = "gauges", "Schedule gauges"
        KUBERNETES = "kubernetes", "Kubernetes CronJobs"

    name = models.CharField(max_length=100, unique=True)
    kind = models.CharField(max_length=16, choices=Kind, default=Kind.PROMETHEUS)
    profile = models.CharField(max_length=16, choices=Profile, default=Profile.GAUGES)
    url = models.CharField("URL", max_length=2000, validators=[validators.validate_url])
    username = models.CharField(max_length=200, blank=True, help_text="For basic authentication")
    password = models.CharField(max_length=2000, blank=True)
    bearer_token = models.TextField(blank=True, validators=[validators.validate_header_value])
    headers = models.JSONField(default=dict, blank=True, validators=[validators.validate_headers])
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
    from_file = models.BooleanField(default=False, editable=False)
    from_setting = models.BooleanField(default=False, editable=False)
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

    @property
    def address(self) -> str:
        """The URL without anything that could be a secret."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


class ServiceMemory(models.Model):
    """What the gauge source carries from one pass to the next about a service."""

    service = models.OneToOneField(Service, models.CASCADE, primary_key=True, related_name="+")
    memory = models.TextField()

    def __str__(self) -> str:
        return str(self.service_id)


class TaskMemory(models.Model):
    """What the gauge source carries from one pass to the next about a task."""

    task = models.OneToOneField(Task, models.CASCADE, primary_key=True, related_name="+")
    memory = models.TextField()

    def __str__(self) -> str:
        return str(self.task_id)
