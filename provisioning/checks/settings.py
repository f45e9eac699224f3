"""A check's settings, under Healthchecks' names, and the columns of the task that hold them.

A client such as Terraform compares what it reads with what it wrote, and a task cannot always hold
that: names must be unique, tags are a set, schedules are tidied. So `Task.as_written` keeps what
was written beside what was stored. It is given back only while the stored value stays the same,
so that an edit made in Truant still shows as a change.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from truant.catalog.configuration import Origin
from truant.catalog.models import Task, WithoutKeyword
from truant.catalog.schedules import declare_schedule
from truant.catalog.tags import MAX_DESCRIPTION, MAX_TAGS, is_tag
from truant.judge.times import DAY, HOUR
from truant.runs.protocols.ping_creation import grace_thresholds

Settings = Mapping[str, Any]

DEFAULTS: Settings = {
    **dict.fromkeys(["name", "slug", "tags", "desc", "schedule", "methods"], ""),
    **dict.fromkeys(["start_kw", "success_kw", "failure_kw"], ""),
    **dict.fromkeys(["filter_http_body", "filter_default_fail", "manual_resume"], False),
    **dict.fromkeys(["filter_subject", "filter_body"], False),
    **{"timeout": DAY, "grace": HOUR, "tz": "UTC"},
}
KEYWORDS = ("start_kw", "success_kw", "failure_kw", "filter_http_body", "filter_default_fail")
_SCHEDULE = ("schedule", "timeout", "tz")
# The settings of one group are stored together, so a change to any outdates all that was written.
_GROUPS = {
    **{name: (name,) for name in ("name", "slug", "tags", "desc")},
    "schedule": _SCHEDULE,
    "keywords": KEYWORDS,
    "email": ("filter_subject", "filter_body"),
}


def read(task: Task) -> dict[str, Any]:
    """`timeout` is None unless the task has a period, and `grace` unless it has its own."""
    values = _stored(task)
    for pair in (task.as_written or {}).values():
        if pair["stored"].items() <= values.items():
            values |= pair["written"]
    return values


def write(task: Task, given: Settings, now: float) -> dict[str, Any]:
    """Set all but the name and the slug, which depend on other tasks. Raises ScheduleError.

    Returns all the settings as they should now read. Pass them to `remember` before saving.
    """
    before = read(task)
    wanted = {**before, **given}
    if given.get("schedule"):
        wanted["timeout"] = None
    elif given.get("timeout"):
        wanted["schedule"] = ""
    changed = {name for name, value in wanted.items() if value != before[name]}
    if "tags" in changed:
        task.tags = storable_tags(wanted["tags"].split())
    if "desc" in changed:
        task.description = storable_description(wanted["desc"])
    if "grace" in changed:
        task.own_thresholds = (task.own_thresholds or {}) | grace_thresholds(wanted["grace"])
    if changed.intersection(KEYWORDS):
        vars(task).update(keyword_columns(wanted))
    if changed.intersection(_SCHEDULE):
        declare_schedule(
            task,
            schedule=wanted["schedule"],
            every=wanted["timeout"] and float(wanted["timeout"]),
            timezone=wanted["tz"],
            dialect="cron" if "schedule" in changed else task.dialect,
            by=Origin.PERSON,
            now=now,
        )
    task.post_only, task.manual_resume = wanted["methods"] == "POST", wanted["manual_resume"]
    return wanted


def remember(task: Task, wanted: Settings) -> None:
    """Make the task read as `wanted`, wherever its columns say something else."""
    stored, pairs = _stored(task), {}
    for group, names in _GROUPS.items():
        kept = {name: stored[name] for name in names}
        if (written := {name: wanted.get(name, stored[name]) for name in names}) != kept:
            pairs[group] = {"written": written, "stored": kept}
    task.as_written = pairs or None


def task_name(name: str, slug: str) -> str:
    """A check need have neither, but a task needs a name."""
    return name.strip() or slug or "Unnamed check"


def told_apart(name: str, unique_key: str) -> str:
    """The task's name where another check or task has the plain one. It is 11 characters longer."""
    return f"{name} ({unique_key[:8]})"


def tidied_description(text: str) -> str:
    return text.replace("\r\n", "\n").strip()


def storable_description(text: str) -> str:
    return tidied_description(text)[:MAX_DESCRIPTION].rstrip()


def storable_tags(tags: Iterable[str]) -> list[str]:
    return list(filter(is_tag, dict.fromkeys(tags)))[:MAX_TAGS]


def keyword_columns(values: Settings) -> dict[str, str]:
    """In Healthchecks, keywords apply to pings only with `filter_http_body`."""
    is_on = values["filter_http_body"]
    otherwise = WithoutKeyword.FAIL if values["filter_default_fail"] else WithoutKeyword.IGNORE
    return {
        "start_keywords": values["start_kw"].strip() if is_on else "",
        "success_keywords": values["success_kw"].strip() if is_on else "",
        "failure_keywords": values["failure_kw"].strip() if is_on else "",
        "without_keyword": (otherwise if is_on else WithoutKeyword.URL).value,
    }


def _stored(task: Task) -> dict[str, Any]:
    keywords = (task.start_keywords, task.success_keywords, task.failure_keywords)
    grace = (task.own_thresholds or {}).get("missed_after")
    return {
        "name": task.name,
        "slug": task.slug,
        "tags": " ".join(task.tags),
        "desc": task.description,
        "grace": None if grace is None else int(grace),
        "schedule": task.schedule,
        "timeout": task.every and int(task.every),
        "tz": task.timezone,
        "methods": "POST" if task.post_only else "",
        "manual_resume": task.manual_resume,
        **dict(zip(KEYWORDS, keywords, strict=False)),
        "filter_http_body": any(keywords) or task.without_keyword != WithoutKeyword.URL,
        "filter_default_fail": task.without_keyword == WithoutKeyword.FAIL,
        # Truant takes no pings by email.
        "filter_subject": False,
        "filter_body": False,
    }
