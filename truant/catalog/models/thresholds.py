"""The thresholds that Truant judges by: the defaults, and overrides for some tasks."""

from collections.abc import Iterator, Sequence
from typing import Any

from django.db import models

from truant.catalog.authors import ENABLED, HOSTS, WHOLE_OVERRIDE, Setting
from truant.catalog.configuration import ConfigurationRow
from truant.catalog.judgement_requests import request_judgement
from truant.catalog.models.tasks import (
    MAX_ENVIRONMENT_NAME,
    MAX_SERVICE_NAME,
    MAX_TASK_NAME,
)
from truant.catalog.models.teams import (
    TeamOwned,
    unique_for_each_owner,
)
from truant.catalog.validators import (
    validate_link,
    validate_objective,
    validate_scope,
)
from truant.judge.hosts import AUTO
from truant.judge.policy import OverrideRule


class Severity(models.TextChoices):
    CRITICAL = "critical"
    WARNING = "warning"
    INFO = "info"


class _PolicyRow(ConfigurationRow):
    class Meta:
        abstract = True

    @classmethod
    def tell_worker(cls, rows: Sequence[Any]) -> None:
        request_judgement()


class Defaults(_PolicyRow):
    """The default thresholds, as a single row. It holds only those that are not built in."""

    id = models.PositiveSmallIntegerField(primary_key=True, default=1, editable=False)
    thresholds = models.JSONField(default=dict, blank=True)

    class Meta:
        verbose_name_plural = "defaults"
        constraints = [
            models.CheckConstraint(
                condition=models.Q(id=1),
                name="one_defaults_row",
                violation_error_message="There is only one set of defaults.",
            )
        ]

    def __str__(self) -> str:
        return "Default thresholds"

    @classmethod
    def changed_settings(cls, rows: Sequence[Any], deleted: bool) -> Iterator[Setting]:
        for row in rows:
            for name in row.thresholds if deleted else row.edited_keys("thresholds"):
                yield Setting("*", "", "", name)


_WHICH_APPLIES = ("task", "service", "environment", "position", "team_id", "inherits")


def _learned_hosts() -> str:
    return AUTO


class Override(_PolicyRow, TeamOwned):
    """Thresholds and other settings for the tasks that match a name or a pattern."""

    VARIABLE_FIELDS = ("runbook",)

    position = models.IntegerField(default=0, help_text="Among patterns, the first listed wins")
    task = models.CharField(max_length=MAX_TASK_NAME, help_text="A name, or a pattern with *")
    service = models.CharField(
        max_length=MAX_SERVICE_NAME,
        blank=True,
        validators=[validate_scope],
        help_text="Blank for all",
    )
    environment = models.CharField(
        max_length=MAX_ENVIRONMENT_NAME,
        blank=True,
        validators=[validate_scope],
        help_text="Blank for all",
    )
    enabled = models.BooleanField(default=True, help_text="Untick to stop judging these tasks")
    inherits = models.BooleanField(
        default=False,
        db_default=False,
        help_text="Take whatever is left blank here from the override that would otherwise apply",
    )
    thresholds = models.JSONField(default=dict, blank=True)
    severity = models.CharField(max_length=8, choices=Severity, blank=True)
    runbook = models.CharField(max_length=2000, blank=True, validators=[validate_link])
    cost_center = models.CharField(max_length=200, blank=True)
    objective = models.CharField(
        max_length=20,
        blank=True,
        default="",
        db_default="",
        validators=[validate_objective],
        help_text="The share of due times that should be on time, such as 99%",
    )
    hosts = models.JSONField(default=_learned_hosts, help_text='"auto", "any", or a list of names')

    class Meta:
        ordering = ["position", "id"]
        constraints = unique_for_each_owner(
            *("task", "service", "environment"),
            name="one_override",
            message="An override with this task, service and environment already exists.",
        )

    def __str__(self) -> str:
        scope = "/".join(filter(None, [self.service, self.environment]))
        return f"{self.task} in {scope}" if scope else self.task

    @classmethod
    def changed_settings(cls, rows: Sequence[Any], deleted: bool) -> Iterator[Setting]:
        for row in rows:
            if deleted or row.is_edited(*_WHICH_APPLIES):
                names = [WHOLE_OVERRIDE]
            else:
                names = row.edited_keys("thresholds")
                names += [name for name in (ENABLED, HOSTS) if row.is_edited(name)]
            for values in filter(None, [vars(row), row.stored]):
                scope = values["task"], values["service"], values["environment"]
                yield from (Setting(*scope, name, values["team_id"] or 0) for name in names)

    @property
    def rule(self) -> OverrideRule:
        return OverrideRule(
            self.task,
            self.service,
            self.environment,
            self.thresholds,
            self.enabled,
            self.severity,
            self.runbook,
            self.cost_center,
            self.pk,
            self.hosts,
            self.team_id,
            objective=self.objective,
            inherits=self.inherits,
        )
