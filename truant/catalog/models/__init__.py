"""What Truant watches and who owns it, the thresholds, and the keys that jobs report with."""

from truant.catalog.models.former_schedules import FormerSchedule
from truant.catalog.models.report_keys import KeyAccess, ReportKey
from truant.catalog.models.status_links import StatusLink
from truant.catalog.models.tasks import (
    MAX_ENVIRONMENT_NAME,
    MAX_KEYWORDS,
    MAX_SERVICE_NAME,
    MAX_TASK_NAME,
    TASK_SEARCH_FIELDS,
    WITHOUT_METRICS,
    Dependency,
    Health,
    Service,
    Task,
    WithoutKeyword,
)
from truant.catalog.models.teams import (
    MAX_TEAM_NAME,
    HasAddress,
    Team,
    TeamOwned,
    unique_for_each_owner,
)
from truant.catalog.models.thresholds import Defaults, Override, Severity

__all__ = [
    "MAX_ENVIRONMENT_NAME",
    "MAX_KEYWORDS",
    "MAX_SERVICE_NAME",
    "MAX_TASK_NAME",
    "MAX_TEAM_NAME",
    "TASK_SEARCH_FIELDS",
    "WITHOUT_METRICS",
    "Defaults",
    "Dependency",
    "FormerSchedule",
    "HasAddress",
    "Health",
    "KeyAccess",
    "Override",
    "ReportKey",
    "Service",
    "Severity",
    "StatusLink",
    "Task",
    "Team",
    "TeamOwned",
    "WithoutKeyword",
    "unique_for_each_owner",
]
