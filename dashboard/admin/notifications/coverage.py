"""What a rule or a maintenance window covers, as their lists say it."""

from notifications.models import MaintenanceWindow, Rule

SCOPE_FIELDS = ["service", "environment", "task"]


def coverage_in_words(row: Rule | MaintenanceWindow, names: list[str]) -> str:
    values = {name: value for name in names if (value := getattr(row, name))}
    parts = [
        f"{name} {' or '.join(one) if name == 'tags' else one}" for name, one in values.items()
    ]
    return ", ".join(parts) or "Everything"
