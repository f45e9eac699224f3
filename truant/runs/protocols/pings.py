"""Healthchecks' ping API, under /ping/, with its statuses, bodies and headers."""

import re
import time
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import parse_qsl

from truant.judge.facts import TaskKey
from truant.runs import fields, masking
from truant.runs.events import Event, Note, Refusal, Report, ServiceIsFull, Step
from truant.runs.ingest.refusals import Sender, Subject
from truant.runs.ingest.storing import Submission
from truant.runs.protocols import ping_creation, ping_targets
from truant.runs.protocols.exchange import Answer, Request
from truant.runs.protocols.intake import Intake
from truant.runs.protocols.ping_filters import Meaning

BODY_LIMIT = 10_000

_UUID = "[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}"
_SUFFIX = "(?P<suffix>start|fail|log|[0-9]{1,100})"
_BY_UUID = re.compile(f"(?P<name>{_UUID})(?:/{_SUFFIX}?)?")
_BY_SLUG = re.compile(rf"(?P<key>[\w-]+)/(?P<name>[\w-]+)(?:/{_SUFFIX})?", re.ASCII)
RUN_ID = re.compile(_UUID)
_STEPS = {None: Step.SUCCEEDED, "start": Step.STARTED, "fail": Step.FAILED}
# Chat apps and crawlers fetch any link they see, which must not count as a run. Case matters:
# "Discordbot" makes previews, but "DiscordBot" is used by people's own bots, which may be jobs.
_PREVIEWER = re.compile(
    rb"Slackbot|Slack-ImgProxy|Discordbot/|TelegramBot \(|Twitterbot|facebookexternalhit|WhatsApp/"
    rb"|SkypeUriPreview|MicrosoftPreview|BingPreview|Mattermost-Bot|ZulipURLPreview|Synapse \(bot"
    rb"|LinkedInBot|Mastodon/|redditbot|Iframely|Embedly|Google-PageRenderer|Googlebot|bingbot"
    rb"|Applebot"
)

_HEADERS = (
    (b"content-type", b"text/html; charset=utf-8"),
    (b"cache-control", b"max-age=0, no-cache, no-store, must-revalidate, private"),
    (b"expires", b"Thu, 01 Jan 1970 00:00:00 GMT"),
    (b"x-content-type-options", b"nosniff"),
    (b"x-frame-options", b"DENY"),
    (b"referrer-policy", b"same-origin"),
    (b"cross-origin-opener-policy", b"same-origin"),
)
_TAKEN = (
    *_HEADERS,
    (b"ping-body-limit", b"%d" % BODY_LIMIT),
    (b"access-control-allow-origin", b"*"),
)
_OK = Answer(200, b"OK", _TAKEN)
_CREATED = Answer(201, b"Created", _TAKEN)
_BAD_URL = Answer(400, b"invalid url format", _HEADERS)
_BAD_RID = Answer(400, b"invalid uuid format", _HEADERS)
_NOT_FOUND = Answer(404, b"not found", _HEADERS)
_AMBIGUOUS = Answer(409, b"ambiguous slug", _HEADERS)


class Pings:
    """The protocol. It remembers for a moment which task each URL leads to."""

    def __init__(self, intake: Intake) -> None:
        self._intake = intake
        self.targets = ping_targets.TargetCache(intake.writer)

    async def __call__(self, request: Request) -> Answer:
        if not (url := _BY_UUID.fullmatch(request.path) or _BY_SLUG.fullmatch(request.path)):
            return _NOT_FOUND
        try:
            is_lower = url["name"] == url["name"].lower()
            answer = await self._take(request, url) if is_lower else _BAD_URL
        except Refusal as refusal:
            if refusal.status != 503:
                await self._note_refusal(request, url, refusal)
            if refusal.status == 401 or isinstance(refusal, ServiceIsFull):
                return _NOT_FOUND
            raise
        if answer.status >= 400:
            reason = f"A ping was answered with {answer.status}, {answer.body.decode()}."
            await self._note_refusal(request, url, Refusal(reason))
        return answer

    async def _note_refusal(self, request: Request, url: re.Match[str], refusal: Refusal) -> None:
        scope, name = request.scope, url["name"].lower()
        if refusal.status == 401 or _is_preview(scope["method"], dict(scope["headers"])):
            return
        is_ending = url["suffix"] not in ("start", "log")
        with suppress(Refusal):  # The key is unknown, or cannot be looked up now.
            if url.re is _BY_SLUG:
                sender = await self._intake.key(url["key"])
            elif found := await self.targets.find(None, name):
                sender, name = Sender("", found[0].task.service), found[0].task.name
            else:
                return
            self._intake.note_refusal(sender, Subject(name, is_ending), refusal)

    async def _take(self, request: Request, url: re.Match[str]) -> Answer:
        scope, name = request.scope, url["name"]
        headers = dict(scope["headers"])
        # Read the body before awaiting anything else. If the sender hangs up in the meantime,
        # uvicorn no longer hands it over.
        has_body = b"transfer-encoding" in headers or headers.get(b"content-length", b"0") != b"0"
        head, body = await request.ends(masking.CONTEXT + BODY_LIMIT) if has_body else (b"", b"")
        query = _query(scope["query_string"])
        mistake = _mistake(url["suffix"], query)
        is_preview = _is_preview(scope["method"], headers)

        key = await self._intake.key(url["key"]) if url.re is _BY_SLUG else None
        tasks = await self.targets.find(key and key.service, name)
        answer = _OK
        if not tasks and key and query.get("create") == "1" and not is_preview:
            if mistake or len(name) > ping_targets.MAX_SLUG:
                return mistake or _BAD_URL
            create = partial(ping_creation.create, key.digest, name, time.time())
            tasks, answer = await self._intake.writer.ask(create), _CREATED
            if not tasks:
                raise ServiceIsFull("The service is full, or the key has just been revoked.")
        if len(tasks) != 1:
            return _AMBIGUOUS if tasks else _NOT_FOUND
        if mistake or is_preview:
            return mistake or _OK
        task, is_retired, ping_filter = tasks[0]
        meaning = Meaning(url["suffix"])
        if ping_filter:
            if ping_filter.refuses(scope["method"], is_retired):
                return _OK
            if not (by_body := ping_filter.meaning(url["suffix"], head[:BODY_LIMIT], body)):
                return _OK
            meaning = by_body
        report = _report(task, meaning, query.get("rid", "").lower(), body, time.time())
        if "metric" in query and isinstance(report, Event):
            report = report._replace(metrics=_metrics(scope["query_string"]))
        await self._intake.writer.submit(Submission([report], key.digest if key else ""), len(body))
        return answer


def _query(raw: bytes) -> dict[str, str]:
    return dict(parse_qsl(raw.decode("latin-1"), keep_blank_values=True)) if raw else {}


def _metrics(raw_query: bytes) -> dict[str, float]:
    """From each `metric=rows:9000`."""
    # The plus in a number such as 1e+06 is seldom encoded, and must not be read as a space.
    query = parse_qsl(raw_query.decode(errors="replace").replace("+", "%2B"))
    pairs = (text.partition(":") for key, text in query if key == "metric")
    return fields.metrics({name.strip(): value for name, _, value in pairs})


def _mistake(suffix: str | None, query: dict[str, str]) -> Answer | None:
    if suffix and suffix.isdecimal() and int(suffix) > 255:
        return _BAD_URL
    if "rid" in query and not RUN_ID.fullmatch(query["rid"].lower()):
        return _BAD_RID
    return None


def _is_preview(method: str, headers: dict[bytes, bytes]) -> bool:
    return method in ("GET", "HEAD") and bool(_PREVIEWER.search(headers.get(b"user-agent", b"")))


def _masked_end(body: bytes) -> str:
    before, end = (
        part.decode(errors="replace") for part in (body[:-BODY_LIMIT], body[-BODY_LIMIT:])
    )
    return fields.text(masking.mask_passwords(before + end, len(before)))


def _report(task: TaskKey, meaning: Meaning, run_id: str, body: bytes, now: float) -> Report:
    suffix, error = meaning
    text = _masked_end(body) if body else ""
    if suffix == "log":
        return Note(task, run_id, now, text)
    values: dict[str, Any] = {"output": text} if text else {}
    if error:
        values["error"] = error
    if (step := _STEPS.get(suffix)) is None:
        values["exit_code"] = int(suffix or 0)
        step = Step.FAILED if values["exit_code"] else Step.SUCCEEDED
    return Event(task, run_id, step, now, stamped=False, values=values)
