"""Checks, pings, flips and channels, in the JSON that Healthchecks' clients expect."""

from collections.abc import Sequence
from typing import Any

from django.conf import settings as site

from notifications.models import Channel
from provisioning.checks import settings
from provisioning.checks.activity import Activity, Flip, activities
from provisioning.checks.identity import channel_uuid, unique_key_of, uuid_of
from provisioning.checks.project import Project
from truant.catalog.models import Task
from truant.judge.times import as_datetime
from truant.runs.models import State
from truant.runs.protocols.pings import RUN_ID
from truant.runs.queries.pings import Ping

Json = dict[str, Any]

# A skip fills its due time, as a success does.
_PING_TYPES = {State.RUNNING.value: "start", State.FAILED.value: "fail"}


def checks(project: Project, tasks: Sequence[Task], version: int) -> list[Json]:
    shown, channels = [], project.channels if project.may_manage else []
    channel_uuids = {channel.pk: channel_uuid(channel) for channel in channels}
    for task, activity in zip(tasks, activities(tasks, project.now.timestamp()), strict=True):
        check = _settings(task, activity) | _activity(activity, version)
        if project.may_manage:
            assigned = filter(None, map(channel_uuids.get, task.channel_ids or ()))
            check |= _addresses(task, version) | {"channels": ",".join(sorted(assigned))}
        else:
            check["unique_key"] = unique_key_of(uuid_of(task))
        shown.append(check)
    return shown


def _settings(task: Task, activity: Activity) -> Json:
    values = settings.read(task)
    if values["timeout"] is None:
        del values["timeout"]
    if not values["schedule"]:
        del values["schedule"], values["tz"]
    return values | {
        "grace": values["grace"] or int(activity.grace),
        "subject": values["success_kw"] if values["filter_subject"] else "",
        "subject_fail": values["failure_kw"] if values["filter_subject"] else "",
        "badge_url": "",
    }


def _activity(activity: Activity, version: int) -> Json:
    shows_start = version == 1 and activity.is_running
    duration = activity.last_duration
    return {
        "status": "started" if shows_start else activity.status,
        "started": activity.is_running,
        "n_pings": activity.ping_count,
        "last_ping": _whole_seconds(activity.last_ping),
        "next_ping": _whole_seconds(activity.next_ping),
        **({} if duration is None else {"last_duration": int(duration)}),
    }


def _addresses(task: Task, version: int) -> Json:
    url = _url_of(task, version)
    return {
        "uuid": str(task.uuid),
        "ping_url": task.ping_url(site.SITE_URL),
        "update_url": url,
        "pause_url": f"{url}/pause",
        "resume_url": f"{url}/resume",
    }


def ping(one: Ping, task: Task, version: int) -> Json:
    body_url = f"{_url_of(task, version)}/pings/{one.number}/body"
    return {
        "type": _PING_TYPES.get(one.state, "success"),
        "date": as_datetime(one.at).isoformat(),
        "n": one.number,
        # Truant does not store these, and clients need them to be text.
        **dict.fromkeys(["scheme", "remote_addr", "method", "ua"], ""),
        "rid": one.run_id if RUN_ID.fullmatch(one.run_id) else None,
        "body_url": body_url if one.has_output else None,
        **({} if one.duration is None else {"duration": round(one.duration, 2)}),
    }


def flip(one: Flip) -> Json:
    return {"timestamp": _whole_seconds(one.at.timestamp()), "up": int(one.is_up)}


def channel(one: Channel) -> Json:
    return {"id": channel_uuid(one), "name": one.name, "kind": one.kind}


def _url_of(task: Task, version: int) -> str:
    return f"{site.SITE_URL}/api/v{version}/checks/{task.uuid}"


def _whole_seconds(moment: float | None) -> str | None:
    return None if moment is None else as_datetime(int(moment)).isoformat()
