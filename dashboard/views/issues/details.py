"""An issue's stored evidence, as the rows of its page."""

from django.utils.html import format_html

from dashboard.templatetags.formats import duration, metric, moment
from issues.models import Issue
from truant.runs.queries.attempts import first_attempt_ids

_LABELS = {
    "run_id": "Run",
    "other_runs": "Other late runs",
    "latest_run_id": "Latest late run",
    "latest_started_at": "That run started",
    "last_lane_start": "Last start in the newest late lane",
    "gap_start": "Truant went down",
}
_RUN_IDS = ("run_id", "latest_run_id")


def details_in_words(issue: Issue) -> list[tuple[str, object]]:
    """The evidence as labels and values, except the error and the lanes, which have own blocks."""
    rows: list[tuple[str, object]] = []
    moments = issue.evidence.moments
    run_ids = [issue.details[name] for name in _RUN_IDS if issue.details.get(name)]
    stored = first_attempt_ids(issue.task_id, run_ids) if issue.task_id else {}
    for name, value in issue.details.items():
        label = _LABELS.get(name) or name.removesuffix("_seconds").replace("_", " ").capitalize()
        if name.startswith("last_") and not issue.holds:
            label += " then"  # The task's page has a later one.
        if name.endswith("_seconds") and not isinstance(value, str):
            rows.append((label, duration(value)))
        elif name in moments:
            rows.append((label, moment(value) if value else "Never"))
        elif name in _RUN_IDS and value in stored:
            link = format_html('<a class="clip" href="/runs/{}/">{}</a>', stored[value], value)
            rows.append((label, link))
        elif name == "hosts_back_since":
            rows += [(f"Host {host} came back", moment(at)) for host, at in value.items()]
        elif name == "upstreams":
            rows += [(f"Upstream {task}", state.capitalize()) for task, state in value.items()]
        elif name in ("value", "usual_low", "usual_high") and value is not None:
            rows.append((label, metric(value, issue.details["metric"])))
        elif name not in ("error", "lanes", "runs", "other_team") and value not in (None, ""):
            rows.append((label, ", ".join(map(str, value)) if isinstance(value, list) else value))
    return rows
