"""Whole config files, as `truant apply --url` and `truant export --url` send and fetch them."""

import json
from dataclasses import asdict, replace
from typing import Annotated

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils import timezone
from ninja import Router
from pydantic import Field

from dashboard.api.frame.auth import AdminToken, own_access
from dashboard.api.frame.values import Shape, Text
from dashboard.server.gate import access_of, actor_of
from provisioning.config.applying import Applied, Options, apply_file
from provisioning.config.caller import Caller
from provisioning.config.file_format.exporting import export_config
from provisioning.config.file_format.packing import unpack
from provisioning.config.files import ConfigFile, Filling
from truant.actors import Via
from truant.catalog.configuration import MAX_SOURCE_NAME
from truant.console import printable

router = Router(tags=["config"])


class SentFile(Shape):
    name: Annotated[Text, Field(min_length=1, max_length=MAX_SOURCE_NAME)]
    """The file's name, by which it is known unless it has a `source`."""
    toml: str
    """Its text. The server fills in no `${NAME}`."""
    compressed: bool = False
    """`toml` is gzip in Base64."""
    variables: dict[str, dict[str, Filling]] = {}
    """The values that the sender filled in, by entry ("channels.1") and key. They stay secret."""
    prune: bool = False
    dry_run: bool = False
    """Changes nothing, so a read-only token may ask for it."""
    take_over: bool = False


class Exported(Shape):
    toml: str


class ApplyingToken(AdminToken):
    """A read-only one may make a dry run, so that a check for drift needs no right to write."""

    def changes_nothing(self, request: HttpRequest) -> bool:
        try:
            body = json.loads(request.body)
        except (ValueError, RecursionError):
            return False
        return isinstance(body, dict) and body.get("dry_run") is True


@router.post("/apply", response=Applied, auth=ApplyingToken())
def apply_config_file(request: HttpRequest, body: SentFile) -> HttpResponse:
    """Apply a config file, all or nothing. A refusal lists what is wrong with it in `problems`."""
    by = actor_of(request)
    detail = " with ".join(filter(None, [printable(body.name), by.detail]))
    by = replace(by, via=Via.FILE, detail=detail)
    options = Options(body.prune, body.dry_run, body.take_over)
    file = ConfigFile(body.name, unpack(body.toml, body.compressed), body.variables)
    access = own_access(request) if options.dry_run else access_of(request)
    applied = apply_file(file, Caller(access, by, timezone.now()), options)
    return JsonResponse(asdict(applied))


@router.get("/export", response=Exported)
def export_config_file(request: HttpRequest) -> HttpResponse:
    """A config file of all that the user may change, with variables in the place of secrets."""
    caller = Caller(own_access(request), actor_of(request), timezone.now())
    return JsonResponse({"toml": export_config(caller)})
