"""Applying and exporting through a server's API. No message repeats the token."""

import json
import re
from dataclasses import asdict
from typing import Any, TypeVar
from urllib.parse import urlsplit

import msgspec
import requests
from django.conf import settings

from notifications.channels.failure import Suspect, unreachable
from provisioning.config.applying import Applied, Options
from provisioning.config.entries import ConfigError
from provisioning.config.file_format.packing import pack
from provisioning.config.files import ConfigFile
from truant.catalog.validators import could_be_a_token, is_http_url

T = TypeVar("T")
TIMEOUT = (10, 120)
_ADVICE = "Give the address of Truant's front page, such as https://truant.example.com."
_TOO_LARGE = "Split the file into several, each with a name of its own."


class RemoteFailure(Exception):
    """The server gave no answer about the file itself. The message is for the user."""

    def __init__(self, message: str, may_have_applied: bool = False) -> None:
        super().__init__(message)
        self.may_have_applied = may_have_applied


class _Refusal(msgspec.Struct):
    detail: str = ""
    problems: list[str] = []


class _Exported(msgspec.Struct):
    toml: str


class Server:
    def __init__(self, url: str, token: str) -> None:
        if not is_http_url(url):
            raise RemoteFailure(f"--url is not an http or https URL. {_ADVICE}")
        if "@" in urlsplit(url).netloc:
            raise RemoteFailure("--url takes no user or password. Put a token in TRUANT_TOKEN.")
        if not could_be_a_token(token := token.strip()):
            raise RemoteFailure(
                "Set TRUANT_TOKEN to an API token. `truant token create USERNAME` makes one."
            )
        self._base = re.sub(r"(/api(/v1)?)?/*$", "", re.split("[?#]", url)[0], count=1)
        self._token = token

    def apply(self, file: ConfigFile, options: Options) -> Applied:
        """Raises ConfigError for what is wrong with the file, and otherwise RemoteFailure."""
        variables = msgspec.to_builtins(file.variables)
        fields = {"name": file.name, **pack(file.document), "variables": variables}
        body = json.dumps(fields | asdict(options)).encode()
        if len(body) > settings.DATA_UPLOAD_MAX_MEMORY_SIZE:
            raise RemoteFailure(f"Even compressed, it is over the API's 2.5 MB. {_TOO_LARGE}")
        return self._ask("POST", "apply", body, Applied)

    def export(self) -> str:
        return self._ask("GET", "export", None, _Exported).toml

    def _ask(self, method: str, call: str, body: bytes | None, shape: type[T]) -> T:
        try:
            response = requests.request(
                method,
                f"{self._base}/api/v1/config/{call}",
                data=body,
                headers={"Content-Type": "application/json"},
                # As a plain header, the token would give way to an entry in ~/.netrc.
                auth=self._sign,
                # A redirect, or a proxy for plain HTTP, would hand over the token and the secrets.
                allow_redirects=False,
                proxies={"http": ""},
                timeout=TIMEOUT,
            )
        except (requests.RequestException, OSError) as error:
            failure = unreachable(error, self._base)
            raise RemoteFailure(str(failure), failure.suspect is not Suspect.CHANNEL) from None
        if response.status_code != 200:
            raise self._refusal(response)
        if (answer := _decoded(response.content, shape)) is None:
            raise RemoteFailure(
                f"{self._base} answered, but not as Truant's API does. {_ADVICE} "
                "A proxy that asks for a sign-in must let /api/ through."
            )
        return answer

    def _sign(self, request: Any) -> Any:
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def _refusal(self, response: requests.Response) -> Exception:
        status = response.status_code
        content = response.content.replace(self._token.encode(), b"TRUANT_TOKEN")
        refusal = _decoded(content, _Refusal) or _Refusal()
        if refusal.problems:
            return ConfigError(*refusal.problems)
        if 300 <= status < 400:
            target = response.headers.get("Location", "").partition("?")[0][:200]
            why = (
                f"It redirects to {target.replace(self._token, '')}, and the token never follows a "
                "redirect. Give the final address, or have the proxy let /api/ through."
            )
        elif status == 413:
            why = f"The file is too large for its proxy. Raise that limit. {_TOO_LARGE}"
        elif status == 404:
            why = f"{_ADVICE} An older Truant must be upgraded first."
        elif status == 401 and refusal.detail:
            why = "TRUANT_TOKEN is wrong, revoked or expired, or its user may no longer sign in."
        else:
            why = refusal.detail[:500] or (
                "The answer is not Truant's. It may be a proxy's, which must let /api/ through."
            )
        return RemoteFailure(f"{self._base} answered {status}. {why}", status >= 500)


def _decoded(content: bytes, shape: type[T]) -> T | None:
    try:
        return msgspec.json.decode(content, type=shape)
    except (ValueError, RecursionError):
        return None
