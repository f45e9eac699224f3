"""`truant issue`: show one issue, or triage several."""

from datetime import datetime, timedelta
from typing import Any

from django.core.management import CommandError, CommandParser
from django.utils import timezone

from issues import ledger
from issues.events import Triage
from issues.models import Action, Issue
from issues.outcomes import outcome, status_in_words
from issues.owners import assignee_named
from issues.shapes import HISTORY_SHOWN, RELATED, issue_json, issue_with_history_json
from issues.transition import Refused
from truant import console
from truant.accounts.access import EVERYTHING
from truant.db.bulk import among, could_be_an_id
from truant.judge.durations import parse_duration
from truant.judge.times import parse_time
from truant.terminal import as_seen

_VERBS = {
    "ack": (Action.ACKNOWLEDGED, "say that you are on it, which stops reminders and escalation"),
    "unack": (Action.UNACKNOWLEDGED, "take an acknowledgement back"),
    "assign": (Action.ASSIGNED, "give it to a user"),
    "unassign": (Action.UNASSIGNED, "give it to nobody"),
    "resolve": (Action.RESOLVED, "say that you know about it; a later episode reopens it"),
    "ignore": (Action.IGNORED, "never announce it again"),
    "reopen": (Action.REOPENED, "make it open again"),
    "snooze": (Action.SNOOZED, "keep it quiet for a while"),
    "comment": (Action.COMMENTED, "add a note to its history"),
}
_MAX_OFFSET = 1_000_000_000


class Command(console.Command):
    help = "Shows an issue, or acknowledges, assigns, resolves and otherwise triages issues."

    def add_arguments(self, parser: CommandParser) -> None:
        verbs = parser.add_subparsers(dest="verb", required=True)
        show = verbs.add_parser("show", help="print it with its newest history")
        show.add_argument("id", metavar="ID", type=int)
        show.add_argument(
            "--offset",
            metavar="N",
            type=int,
            help=f"print the {HISTORY_SHOWN} entries after the oldest N, instead of the newest",
        )
        show.add_argument("--json", action="store_true")
        for verb, (action, meaning) in _VERBS.items():
            sub = verbs.add_parser(verb, help=meaning)
            sub.add_argument("ids", metavar="ID", type=int, nargs="+")
            sub.add_argument(
                "--note", metavar="TEXT", default="", required=action == Action.COMMENTED
            )
            console.add_by_option(sub)
            sub.add_argument("--json", action="store_true", help="print the issues afterwards")
            if action == Action.ASSIGNED:
                sub.add_argument("--to", metavar="USER", required=True, help="a username")
            if action == Action.SNOOZED:
                end = sub.add_mutually_exclusive_group(required=True)
                end.add_argument("--for", metavar="DURATION", help="such as 4h")
                end.add_argument("--until", metavar="TIME", help="with no offset, in TIME_ZONE")

    def handle(self, *args: Any, **options: Any) -> None:
        now = timezone.now()
        if options["verb"] == "show":
            self._show(options["id"], options["offset"], options["json"], now)
        else:
            self._triage(_VERBS[options["verb"]][0], options, now)

    def _show(self, pk: int, offset: int | None, as_json: bool, now: datetime) -> None:
        console.require_range("--offset", offset or 0, 0, _MAX_OFFSET)
        issue = Issue.objects.select_related(*RELATED).filter(pk=pk).first()
        if issue is None:
            raise CommandError(f"There is no issue {pk}.")
        shape = issue_with_history_json(issue, now, offset)
        if as_json:
            self.print_json(shape)
            return
        self.stdout.write(console.printable(f"Issue {pk}. {issue}"))
        lines = {
            "Service": issue.service,
            "Tags": ", ".join(shape["tags"]),
            "About": shape["description"],
            "Status": status_in_words(issue),
            "Acked by": issue.acknowledged_by,
            "Assignee": issue.assignee,
            "Severity": issue.severity,
            "Holds": "yes" if issue.holds else "no",
            "Since": f"{shape['since']} (episode {issue.episode})",
            "Expected": issue.explain(now).expected,
            "Seen": shape["summary"],
            "Ended": issue.ending and issue.ending.note,
            "Error": as_seen(issue.details.get("error") or ""),
            "Runbook": issue.runbook,
            "URL": issue.url,
        }
        for name, value in lines.items():
            if value:
                self.stdout.write(f"{name:<10}{console.printable(value)}")
        self.stdout.write("")
        rows = ([e["at"], _action(e), e["by"], e["note"]] for e in shape["history"])
        self.print_table(["AT", "ACTION", "BY", "NOTE"], rows)
        shown, count = len(shape["history"]), shape["history_count"]
        if shown < count:
            self.stdout.write(
                f"\nShowing {shown} of {count} entries. --offset N starts after the oldest N."
            )

    def _triage(self, action: Action, options: dict[str, Any], now: datetime) -> None:
        by = console.actor(options["by"]).name
        episodes = dict.fromkeys(options["ids"])
        try:
            chosen = Issue.objects.filter(
                among("pk", [pk for pk in episodes if could_be_an_id(pk)])
            )
            owner = (
                assignee_named(options["to"], chosen, EVERYTHING)
                if action == Action.ASSIGNED
                else None
            )
            triage = Triage(action, by, options["note"], _snooze_end(options, now), owner=owner)
            entries = ledger.triage(episodes, triage, now)
        except (ValueError, Refused) as error:
            cause = console.printable(error)
            stop = "" if cause.endswith((".", "?")) else "."
            raise CommandError(f"{cause}{stop} Nothing changed.") from None
        issues = Issue.objects.select_related(*RELATED).in_bulk(episodes)
        if options["json"]:
            self.print_json([issue_json(issues[pk], now) for pk in episodes])
            return
        done = {entry.issue_id: entry.action for entry in entries}
        for pk in episodes:
            state = outcome(issues[pk], action, changed=done.get(pk) == action)
            self.stdout.write(console.printable(f"Issue {pk} ({issues[pk]}) {state}."))


def _action(entry: dict[str, Any]) -> str:
    is_assignment = entry["action"] == Action.ASSIGNED
    return f"assigned to {entry['owner']}" if is_assignment else entry["action"]


def _snooze_end(options: dict[str, Any], now: datetime) -> datetime | None:
    if options.get("for") is not None:
        return now + timedelta(seconds=parse_duration(options["for"]))
    if options.get("until") is not None:
        return parse_time(options["until"], timezone.get_current_timezone())
    return None
