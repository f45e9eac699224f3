"""Whatever is put in a query string, a form, the API or a command's words gets an answer."""

import json
from urllib.parse import quote, urlencode

import pytest
from django.contrib import admin

from dashboard.api.urls import api
from issues.models import Issue
from provisioning.config.sections.registry import SECTIONS
from tests.dashboard.views.scene import seed
from tests.fuzz.awkward import (
    ANY,
    DURATIONS,
    MOMENTS,
    NAMES,
    SCHEDULES,
    ZONES,
    as_bytes,
    damaged,
    filled,
)
from tests.fuzz.entries import CONTACTED, REQUIRED, fixed_urls, optional_keys
from tests.fuzz.trial import admin_url
from tests.support.admin import form_at
from truant.catalog.models import Task
from truant.runs.models import Attempt

LIKELY = {
    **dict.fromkeys(["since", "until"], MOMENTS),
    **dict.fromkeys(["for", "value", "period"], (*DURATIONS, "7d", "30d")),
    **dict.fromkeys(["limit", "offset", "page", "episode", "p"], (1, 2, 1000, 9_999_999)),
    "snooze": ["until", "until", "morning", *DURATIONS],
    "action": ["resolved", "ignored", "reopened", "commented", "acknowledged", "unacknowledged"],
    **dict.fromkeys(["owner", "assign", "to"], ("fuzz", "mine", "nobody")),
    "window": [1, 2],
    "after": ["0_1", "1e9_9223372036854775807", "nan_1", "1_٣"],
    "status": ["all", "snoozed"],
    "service": ["shop", "*"],
    "environment": ["production"],
    "outcome": ["lost", "running", "failed"],
    "by": ["all", "task"],
    "next": ["/", "/\n", "/\\[", "/é\0", "/" + "x" * 20_000, "//["],
}
LISTS = "q service environment page"
RUNS = "task service environment component kind outcome since until after"
PAGES = {
    "/": f"{LISTS} status kind severity owner long",
    "/tasks/": f"{LISTS} health",
    "/tasks/new/": "service environment",
    "/tasks/{task}/": "page",
    "/tasks/{task}/gauges/": "period",
    "/issues/{issue}/": "page",
    "/issues/{issue}/allow/": "value",
    "/issues/{issue}/ack/1/": "page",
    "/runs/{run}/": "page",
    "/digest/": "page",
    "/schedule/": "at from to by task host page",
    **dict.fromkeys(["/runs/", "/runs/export.csv"], RUNS),
    **dict.fromkeys(["/costs/", "/costs/export.csv"], "since until by page"),
    "/accounts/login/": "next",
}
FORMS = {
    "/issues/triage/?only={issue}:1": "action note next snooze until",
    "/issues/triage/": "action assign issue menu note next",
    "/issues/{issue}/ack/1/": "take_back",
    "/maintenance/end/": "window next",
    "/issues/undo/": "ticket acknowledge next",
    "/issues/{issue}/allow/": "value",
    "/tasks/new/": "name service environment schedule every timezone dialect tags description",
    "/tasks/{task}/edit/": "schedule every timezone dialect tags description",
    "/tasks/{task}/thresholds/": "missed_after failure_threshold expect learn_ranges runbook",
    "/tasks/{task}/connect/": "command key create",
    "/tasks/{task}/retire/": "next",
    "/start/key/": "service",
    "/accounts/login/": "username password next",
    "/accounts/tokens/new/": "name expires read_only",
    "/accounts/two-factor/": "password code action",
}
COMMANDS = [
    *("schedule {schedule} --timezone={zone}", "key create {name}", "key revoke {name}"),
    *("task retire {name}", "task retire backup --service={name}", "service retire {name}"),
    *("issues --service={name} --environment={name}", "issue show {issue}", "runs --task={name}"),
    *("issue snooze {issue} --for={for}", "issue snooze {issue} --until={until}"),
    *("issue resolve {issue} --note={name} --by={name}", "digest --for={until}"),
    *("maintenance {name} --for={for} --task={name}", "maintenance {name} --end"),
    *("issue ack {issue} --by={name}", "issue assign {issue} --to={name}", "issues --owner={name}"),
    "maintenance --id={issue} --end",
    *("token create {name}", "token create fuzz --name={name}", "token revoke {issue}"),
]


@pytest.fixture
def ids(trial, random):
    seed()
    models = {"task": Task, "issue": Issue, "run": Attempt}
    known = {name: list(m.objects.values_list("pk", flat=True)) for name, m in models.items()}
    odd = [0, 2**31, 2**63, 10**30, "9" * 5000]
    return lambda: {n: random.choice(known[n] if random.random() < 0.9 else odd) for n in known}


def likely(random, names):
    return filled(random, {}, {name: LIKELY.get(name, NAMES) for name in names}, 0.5)


def encoded(values):
    return urlencode({name: as_bytes(value) for name, value in values.items()})


def post(client, path, values):
    return client.post(path, encoded(values), content_type="application/x-www-form-urlencoded")


def test_no_query_or_form_makes_a_page_fail(trial, random, ids):
    for _ in trial.rounds(1):
        for path, names in [*PAGES.items()] * 3:
            trial.browser.cookies["zone"] = quote(as_bytes(random.choice([*ZONES * 30, *ANY])))
            url = f"{path.format(**ids())}?{encoded(likely(random, names.split()))}"
            if response := trial.get(trial.browser, url):
                trial.answered(response.status_code)
        for path, names in [*FORMS.items()] * 10:
            values = likely(random, names.split())
            with trial.step(path, values):
                trial.answered(post(trial.browser, path.format(**ids()), values).status_code)
        trial.follow_through()


def api_operations():
    """Each with the names that its published schema gives, so that a new one is fuzzed too."""
    schema = api.get_openapi_schema(path_prefix="/api/v1/")
    shapes = schema["components"]["schemas"]
    for path, methods in schema["paths"].items():
        for method, about in methods.items():
            names = [one["name"] for one in about["parameters"] if one["in"] == "query"]
            body = json.dumps(about.get("requestBody"))
            # A body that has two forms refers to a shape for each.
            body += json.dumps([shapes[one].get("oneOf") for one in shapes if f'/{one}"' in body])
            for shape in (shape for shape in shapes if f'/{shape}"' in body):
                names += [
                    one for one in shapes[shape].get("properties", ()) if one not in CONTACTED
                ]
            yield method, path, names or ["unknown"]


def words_of(random, command, issue):
    pools = {"schedule": SCHEDULES, "zone": ZONES, "name": NAMES, "issue": [issue]}
    values = filled(random, pools | {"for": DURATIONS, "until": MOMENTS}, {})
    # As a process gets them: no NUL, and a half character for each byte that is not UTF-8.
    given = {name: as_bytes(value).replace(b"\0", b"") for name, value in values.items()}
    texts = {name: data.decode(errors="surrogateescape") for name, data in given.items()}
    return [word.format(**texts) for word in command.split()]


def test_no_api_call_or_command_makes_anything_fail(trial, random, ids):
    for _ in trial.rounds(1):
        for method, path, names in [*api_operations()] * 10:
            values, url = likely(random, names), path.format(id=ids()["issue"])
            with trial.step(method, url, values):
                if method == "get":
                    response = trial.api.get(f"{url}?{encoded(values)}")
                else:
                    body = damaged(random, json.dumps(values).encode())
                    response = trial.api.generic(method.upper(), url, body, "application/json")
                trial.answered(response.status_code)
        for command in COMMANDS * 4:
            words = words_of(random, command, ids()["issue"])
            with trial.step(*words):
                trial.counts["commands"] += 1
                trial.command(*words)
        trial.follow_through()


def test_nothing_typed_in_the_admin_makes_anything_fail(trial, random, ids):
    models = {s.name: s.model for s in SECTIONS if admin.site.is_registered(s.model)}
    for _ in trial.rounds(1):
        for section, model in models.items():
            url = trial.browser.get(admin_url(model, "changelist")).get("Location")
            url = url or admin_url(model, "add")
            blank = form_at(trial.browser, url)
            for _ in range(4):
                values = filled(random, REQUIRED[section], optional_keys(section), 0.25)
                for name in {"start", "end"} & values.keys():
                    day, _, time = str(values[name]).partition("T")
                    values |= {f"{name}_0": day, f"{name}_1": time[:8] or "00:00"}
                values |= fixed_urls(section, trial.url)
                values |= {name: 1 for name in ("channels", "connection") if name in values}
                with trial.step(url, values):
                    status = post(trial.browser, url, blank | values).status_code
                    trial.answered(400 if status == 200 else status)
        for model in admin.site._registry:
            query = encoded(likely(random, ["q", "p", "o", "id__exact", "service__id__exact"]))
            trial.get(trial.browser, f"{admin_url(model, 'changelist')}?{query}")
            trial.get(
                trial.browser, admin_url(model, "change", quote(as_bytes(random.choice(ANY))) or 0)
            )
        trial.follow_through()
        trial.show_admin()
