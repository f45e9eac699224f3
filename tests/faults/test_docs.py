"""docs/reliability.md names only tests that exist, and the limits that the code has."""

import re
from pathlib import Path

from django.utils.module_loading import import_string

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "reliability.md").read_text()
UNITS = {"": 1, "characters": 1, "MiB": 2**20, "days": 86_400}
LIMITS = {
    "A request with reports": "truant.runs.protocols.exchange.MAX_BODY",
    "Reports in a request": "truant.runs.protocols.native.MAX_BATCH",
    "Items in a Sentry envelope": "truant.runs.protocols.sentry.envelope.MAX_ITEMS",
    "Reports waiting to be stored, for each server": "truant.runs.ingest.writer.MAX_WAITING",
    "Tasks that reports may create in a service": "truant.runs.ingest.registration.MAX_TASKS",
    "A task's name": "truant.catalog.models.MAX_TASK_NAME",
    "A service's name": "truant.catalog.models.MAX_SERVICE_NAME",
    "An environment's name": "truant.catalog.models.MAX_ENVIRONMENT_NAME",
    "A run's output": "truant.runs.fields.MAX_TEXT",
    "A schedule": "truant.judge.schedules.schedule.MAX_LENGTH",
    "A schedule in a report": "truant.runs.fields.MAX_SCHEDULE",
    "A duration": "truant.judge.durations.LONGEST",
    "A note on an issue": "issues.transition.MAX_NOTE",
    "Addresses of a channel": "notifications.validators.MAX_ADDRESSES",
    "A body sent to the API": "django.conf.global_settings.DATA_UPLOAD_MAX_MEMORY_SIZE",
    "Rows in an answer of the API": "dashboard.api.frame.paging.MAX_LIMIT",
    "A scraped page of metrics": "scanner.clients.metrics_page.MOST_BYTES",
    "The config file": "provisioning.config.file_format.reading.MAX_CHARACTERS",
    "A crontab to import": "provisioning.management.commands.import.MAX_CRONTAB_BYTES",
}


def test_every_test_that_the_page_names_exists():
    sources = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    named = set(re.findall(r"`(test_\w+)`", PAGE))
    assert named and not named - set(re.findall(r"^def (test_\w+)", sources, re.M))


def test_every_limit_on_the_page_is_the_one_in_the_code():
    table = PAGE.partition("## Limits on input")[2]
    rows = re.findall(r"^\| ([^|]+) \| ([\d,.]+) ?(\w*) \|", table, re.M)
    stated = {what: float(number.replace(",", "")) * UNITS[unit] for what, number, unit in rows}
    assert stated == {what: import_string(path) for what, path in LIMITS.items()}
