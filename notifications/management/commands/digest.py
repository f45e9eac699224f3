"""`truant digest`."""

from dataclasses import asdict
from datetime import date, datetime
from typing import Any

from django.core.management import CommandError, CommandParser
from django.utils import timezone

from issues.freshness import judged_until
from issues.shapes import issue_json
from notifications.digest.contents import Digest, TaskLine, build_digest
from notifications.digest.daily import recipients
from notifications.digest.layout import digest_text
from notifications.digest.mail import send_digest
from notifications.models import DigestSettings
from truant import console
from truant.accounts.access import Access
from truant.catalog.team_option import add_team_option, team_named
from truant.judge.times import iso


class Command(console.Command):
    help = "Prints the digest, or sends a date's digest once."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--json", action="store_true")
        parser.add_argument("--send", action="store_true", help="mail whoever has not had it")
        parser.add_argument("--for", dest="day", metavar="DATE", help="default: today")
        add_team_option(parser, "this team's digest, not the instance's")

    def handle(self, *args: Any, **options: Any) -> None:
        now, config = timezone.now(), DigestSettings.current(team_named(options["team"]))
        today = now.astimezone(config.zone).date()
        day = today if options["day"] is None else _parse_date(options["day"])
        if options["send"]:
            self._send(day, config, now, options["json"])
        elif day != today:
            raise CommandError(
                "The digest shows what is wrong now. --for names the date that --send counts it as."
            )
        elif options["json"]:
            self.print_json(_json(_build(config, now)))
        else:
            self.stdout.write(digest_text(_build(config, now)))

    def _send(self, day: date, config: DigestSettings, now: datetime, as_json: bool) -> None:
        if not (addresses := recipients(config)):
            raise CommandError("The digest has no recipient. Set `to` under [digest].")
        outcomes = send_digest(day, addresses, now, config.team)
        if as_json:
            sent = {"date": str(day), "recipients": [asdict(outcome) for outcome in outcomes]}
            self.print_json(_json(_build(config, now)) | sent)
        else:
            for one in (outcome for outcome in outcomes if outcome.sent):
                verb = "was already sent" if one.already else "was sent"
                self.stdout.write(f"The digest for {day} {verb} to {one.recipient}.")
        if unsent := [outcome for outcome in outcomes if not outcome.sent]:
            raise CommandError(
                "\n".join(
                    f"The digest for {day} is unsent to {one.recipient}. "
                    + (one.error or "It waits behind an earlier one.")
                    for one in unsent
                )
            )


def _build(config: DigestSettings, now: datetime) -> Digest:
    return build_digest(now, access=Access.of_team(config.team))


def _parse_date(text: str) -> date:
    try:
        return date.fromisoformat(text.strip())
    except ValueError:
        raise CommandError(f"{text[:40]!r} is not a date: write it like 2027-03-01.") from None


def _json(digest: Digest) -> dict[str, Any]:
    now, until = digest.at, judged_until(digest.at)
    return {
        "at": iso(now),
        "all_clear": digest.all_clear,
        "problems": [issue_json(line.issue, now, until=until) for line in digest.problems],
        "still_holding": [
            issue_json(line.issue, now, until=until) for line in digest.still_holding
        ],
        "recovered": [issue_json(line.issue, now) for line in digest.recovered],
        "ended": [issue_json(line.issue, now) for line in digest.ended],
        "left_schedule": [_task_json(line) for line in digest.left_schedule],
        "unreported": [_task_json(line) | {"run_id": line.run_id} for line in digest.unreported],
        "outgrowing": [_task_json(line) | {"summary": line.note} for line in digest.outgrowing],
        "blind": [spot.text for spot in digest.blind],
        "stuck": [stuck.text for stuck in digest.stuck],
        "unreached": [service.key._asdict() for service in digest.coverage.unreached],
        "critical_only": [service.key._asdict() for service in digest.coverage.critical_only],
        "covered_in_part": [service.key._asdict() for service in digest.coverage.in_part],
        "ignored": digest.counts.ignored,
        "snoozed": digest.counts.snoozed,
    }


def _task_json(line: TaskLine) -> dict[str, Any]:
    names = {"service": line.service, "environment": line.environment, "task": line.task}
    return names | {"team": line.team, "at": iso(line.at)}
