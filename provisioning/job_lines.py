"""The lines that a person pastes into a shell or a crontab, so that a job reports for its task."""

import re
import shlex
from dataclasses import dataclass

from truant.catalog.models import Task

EXAMPLE_COMMAND = "/path/to/your-job"
# Cron's PATH is little more than /usr/bin and /bin, and pip installs into one of these.
_FIND_RUNNER = "PATH=$PATH:/usr/local/bin:$HOME/.local/bin"
# A program named by its path, with arguments that mean nothing to a shell.
_PLAIN_COMMAND = re.compile(r"\.?/[\w./+-]+(?: +[\w./:=@,+-]+)*", re.ASCII)

# What every cron reads as Truant does. That leaves out L, W, #, ?, 5/15 and a range up to Sunday.
_VALUE = "(?:[0-9]+|[a-z]{3})"
_ITEM = rf"(?:(?:\*|{_VALUE}-(?!sun|0+\b){_VALUE})(?:/[0-9]+)?|{_VALUE})"
_FIELD = rf"{_ITEM}(?:,{_ITEM})*"
_PORTABLE_SCHEDULE = re.compile(
    rf"(?i:{_FIELD}(?: {_FIELD}){{4}})|@(?:hourly|daily|midnight|weekly|monthly|yearly|annually)"
)
# The periods, in seconds, that cron can keep with no uneven gap.
_PERIODS: dict[float, str] = {
    **{60 * n: f"*/{n} * * * *" for n in range(2, 60) if 60 % n == 0},
    **{3600 * n: f"0 */{n} * * *" for n in range(2, 24) if 24 % n == 0},
    60: "* * * * *",
    3600: "0 * * * *",
    86_400: "0 0 * * *",
    604_800: "0 0 * * 0",
}


@dataclass(frozen=True, slots=True)
class JobLines:
    """A line is blank if the task lacks what it needs."""

    ping_url: str
    ping: str
    """A curl command that reports one success."""
    crontab_times: str
    """What the next two begin with. Blank if a crontab cannot hold the task's schedule."""
    with_curl: str
    with_client: str


def job_lines(task: Task, site_url: str, command: str = "", key: str = "") -> JobLines:
    """`command` is as typed in a shell. With no `key`, the client uses its own settings."""
    times, job = crontab_times(task), _as_one_command(command or EXAMPLE_COMMAND)
    url = task.ping_url(site_url)
    curl = f"curl -fsS -m 10 --retry 3 -o /dev/null{' -X POST' * task.post_only}"
    with_curl = f'U={quoted(url)}; {curl} "$U/start"; {job}; {curl} "$U/$?"'
    settings = f"TRUANT_URL={quoted(site_url)} TRUANT_KEY={quoted(key)} " if key else ""
    names = {"--task": task.name, "--environment": task.service.environment}
    flags = " ".join(_option(flag, value) for flag, value in names.items())
    with_client = f"{settings}{_FIND_RUNNER} truant-run {flags} -- {job}"
    return JobLines(
        ping_url=url,
        ping=f"{curl} {quoted(url)}" if url else "",
        crontab_times=times,
        with_curl=f"{times} {with_curl}".strip() if url else "",
        # A crontab has no way to write a line break, which a reported name may hold.
        with_client=f"{times} {with_client}".strip() if flags.isprintable() else "",
    )


def crontab_times(task: Task) -> str:
    if task.every is not None:
        return _PERIODS.get(task.every, "")
    is_portable = task.dialect == "cron" and _PORTABLE_SCHEDULE.fullmatch(task.schedule)
    return task.schedule if is_portable else ""


def quoted(word: str) -> str:
    r"""Quote a word so that it means the same in a shell and in every cron's crontab.

    Cron ends a command at a bare %. Most crons turn \% into %, and so does a shell, but only
    outside quotes. Debian's cron also turns two backslashes into one, so quotes go between them.
    """
    pieces = re.split(r"(%)|(?<=\\)(?=\\)", word)
    return "".join(r"\%" if one == "%" else shlex.quote(one) for one in pieces if one)


def _option(flag: str, value: str) -> str:
    # After a space, `truant-run` would take a value that begins with "--" for the next flag.
    return f"{flag}{'=' if value.startswith('-') else ' '}{quoted(value)}"


def _as_one_command(command: str) -> str:
    """So that the whole of `a && b | c` is reported, and a comment or `exit` cuts nothing off."""
    return command if _PLAIN_COMMAND.fullmatch(command) else f"sh -c {quoted(command)}"
