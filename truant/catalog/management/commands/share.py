"""`truant share`: the links that show a status to people who have no account."""

from datetime import datetime

from django.core.exceptions import ValidationError
from django.core.management import CommandError, CommandParser
from django.utils import timezone

from truant import console
from truant.catalog import status_links
from truant.catalog.keys import reads_as_id
from truant.catalog.models import StatusLink
from truant.catalog.team_option import add_team_option, team_named
from truant.shapes import JsonShape


class LinkShape(JsonShape):
    id: int
    service: str | None
    environment: str | None
    note: str | None
    created_at: datetime
    revoked_at: datetime | None
    works: bool


class Command(console.CommandWithVerbs):
    help = "Creates, lists and revokes the links to status pages and badges."

    def add_arguments(self, parser: CommandParser) -> None:
        verbs = parser.add_subparsers(dest="verb", required=True)
        create = verbs.add_parser("create", help="print a new link; it is shown only once")
        create.add_argument("service", metavar="SERVICE", nargs="?", type=str.strip)
        add_team_option(create, "with no SERVICE, show all of this team's services")
        create.add_argument("--environment", metavar="NAME", default="", help="show only this one")
        create.add_argument("--note", metavar="TEXT", default="", help="who has the link")
        listing = verbs.add_parser("list", help="list the links, without their secrets")
        listing.add_argument("--json", action="store_true")
        revoke = verbs.add_parser("revoke", help="stop a link at once")
        revoke.add_argument(
            "link", metavar="LINK", type=str.strip, help="its URL, or its id from the list"
        )
        for verb in (create, revoke):
            console.add_by_option(verb)

    def create(
        self,
        service: str | None,
        team: str | None,
        environment: str,
        note: str,
        by: str | None,
        **_: object,
    ) -> None:
        if service == "":  # As from an unset variable. It must not share the whole team.
            raise CommandError("The service's name is blank.")
        link = StatusLink(
            service=service or "", team=team_named(team), environment=environment.strip(), note=note
        )
        try:
            self.stdout.write(status_links.issue_link(link, timezone.now(), console.actor(by)))
        except ValidationError as error:
            field, messages = next(iter(error.message_dict.items()))
            raise CommandError(console.printable(f"{field}: {messages[0]}")) from None
        if not status_links.services_shown_by(link).exists():
            self.stderr.write('Truant watches no such service yet, so the link says "cannot see".')

    def revoke(self, link: str, by: str | None, **_: object) -> None:
        if reads_as_id(link):
            found = StatusLink.objects.filter(pk=int(link)).first()
        else:
            found = status_links.link_with_secret(link.rpartition("/status/")[2].partition("/")[0])
        if found is None:
            raise CommandError(
                "There is no such link. Give its URL, or an id from `truant share list`."
            )
        links = StatusLink.objects.filter(pk=found.pk)
        status_links.revoke_links(links, timezone.now(), console.actor(by))
        self.stdout.write(f"Revoked link {found.pk}, to {console.printable(found)}.")

    def list(self, json: bool, **_: object) -> None:
        links = StatusLink.objects.select_related("team").order_by("id")
        has_teams = any(link.team for link in links)
        rows = [
            LinkShape.dump(link, works=status_links.works(link))
            | ({"team": link.team and link.team.name} if has_teams else {})
            for link in links
        ]
        if json:
            self.print_json(rows)
        else:
            headings = ["Id", "Service", "Environment", "Note", "Created", "Revoked", "Works"]
            cells = (["" if cell is None else cell for cell in row.values()] for row in rows)
            self.print_table(headings + ["Team"] * has_teams, cells)
