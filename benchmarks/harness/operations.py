"""Every page, API call and command, timed inside an instance's own process."""

import io
import itertools
import json
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib.auth.models import User
from django.core.management import call_command
from django.db import connection, transaction
from django.test import Client
from django.utils.timezone import now

from issues.models import Issue
from notifications.digest.mail import queue_for
from truant.catalog.models import Override, Task
from truant.judge.schedules.schedule import parse_schedule

_PAGES = """
    / /?status=all /?long /?q=task /?service=service-0 /issues/{issue}/ /issues/{issue}/allow/
    /tasks/ /tasks/?q=task /tasks/?page=300 /tasks/?service=service-0 /tasks/1/ /digest/ /start/
    /runs/ /runs/?outcome=failed /runs/?outcome=running /runs/?outcome=lost /runs/?kind=scheduled
    /runs/?service=service-0 /runs/?environment=production /runs/?task={task} /runs/1/
    /runs/?task={task}&outcome=skipped /runs/?component=web /runs/?environment=dev
    /costs/ /costs/export.csv
    /api/v1/issues /api/v1/issues?status=all /api/v1/issues/{issue} /api/v1/tasks /api/v1/tasks/1
    /api/v1/runs /api/v1/runs?task={task} /api/v1/maintenance
    /health/monitor /health/schedule /health/schedule?service=service-0 /metrics
    /admin/ /admin/catalog/service/ /admin/catalog/service/1/change/ /admin/catalog/task/
    /admin/catalog/task/?q=task /admin/catalog/task/1/change/ /admin/catalog/task/add/
    /admin/catalog/override/ /admin/catalog/override/add/ /admin/issues/issue/
    /admin/issues/issue/{issue}/change/ /admin/issues/historyentry/
    /admin/issues/historyentry/?issue__id__exact={issue} /admin/notifications/rule/add/
    /admin/notifications/delivery/ /admin/notifications/maintenancewindow/add/
"""
_COMMANDS = [
    *("scan", "issues", "issues --json", "issue show {issue}", "issue resolve {issue}", "runs"),
    *("runs --task {task}", "digest", "digest --json", "apply fleet.toml", "task retire {task}"),
    *("maintenance service-0 --for 15m", "service retire service-0"),
]


def operations() -> dict[str, Callable[[], object]]:
    """By name. Each is about the first task and its issue, which is where a shape is extreme."""
    user = User.objects.get()
    client = Client(
        headers={
            "Host": urlsplit(settings.SITE_URL).netloc,
            "Authorization": f"Bearer {_command('token create admin').strip()}",
        }
    )
    client.force_login(user)
    client.get("/")  # The first request loads every view.
    names = {
        "issue": Issue.objects.filter(task=1).earliest("kind").pk,
        "task": Task.objects.get(pk=1).name,
    }
    seen = [f"{pk}:{episode}" for pk, episode in Issue.objects.values_list("pk", "episode")[:100]]
    everything = {"action": "resolve", "select_across": 1, "_selected_action": 1, "index": 0}
    override = {"task": "*1", "enabled": "on", "missed_after": "9m", "_preview": 1}
    last = Override.objects.latest("position").pk
    forms: dict[str, tuple[str, dict[str, Any]]] = {
        "Resolving 100 issues": ("/issues/triage/", {"action": "resolved", "issue": seen}),
        "Resolving every issue in the admin": ("/admin/issues/issue/", everything),
        "Snoozing in the API": (f"/api/v1/issues/{names['issue']}/snooze", {"for": "1h"}),
        "Previewing an override": ("/admin/catalog/override/add/", override),
        "Moving an override": (f"/admin/catalog/override/{last}/move/top/", {}),
    }
    _write_config(Path("fleet.toml"))
    return {
        **{f"`{p}`": partial(_request, client.get, p.format(**names)) for p in _PAGES.split()},
        **{name: partial(_request, client.post, *form) for name, form in forms.items()},
        "Writing the digest email": lambda: queue_for(now().date(), ["ops@example.com"], now()),
        **{f"`truant {line}`": partial(_command, line.format(**names)) for line in _COMMANDS},
    }


def _request(send: Callable[..., Any], path: str, form: dict[str, Any] | None = None) -> None:
    as_json = {"content_type": "application/json"} if form and path.startswith("/api/") else {}
    answer = send(path, form, **as_json)
    # A health check answers 503 while an issue is open.
    if answer.status_code not in (200, 302 if form is not None else 503):
        raise RuntimeError(f"{path} answered {answer.status_code}")
    answer.getvalue()


def _command(line: str) -> str:
    with redirect_stdout(io.StringIO()) as output:
        call_command(*line.split())
    return output.getvalue()


def _write_config(path: Path) -> None:
    """A file that takes over the schedule of every task."""
    entry = '[[tasks]]\nservice = "{}"\nname = "{}"\nschedule = "{}"\n'
    tasks = Task.objects.values_list("service__name", "name", "schedule")
    path.write_text("".join(itertools.starmap(entry.format, tasks)))


def cost(work: Callable[[], object]) -> float:
    """In milliseconds. What the work wrote is taken back."""
    # Processor time is the steadier, but would leave out PostgreSQL's.
    clock = time.process_time if connection.vendor == "sqlite" else time.perf_counter
    with transaction.atomic():
        began = clock()
        work()
        spent = clock() - began
        transaction.set_rollback(True)
    return spent * 1000


def print_costs() -> None:
    costs = {}
    for name, work in operations().items():
        # A command or a pass starts in a new process, with no schedule parsed.
        parse_schedule.cache_clear()
        first = cost(work)
        # Loading a template or a module weighs only on short work.
        costs[name] = first if first > 300 else min(first, cost(work))
    print(json.dumps(costs))
