"""The dashboard's form that opens a maintenance window at once."""

from datetime import datetime, timedelta
from typing import Any

from django import forms

from dashboard.forms.notifications import WindowForm
from notifications.maintenance import open_window
from notifications.models import MaintenanceWindow
from notifications.window_access import NotYours, team_for_window
from truant.accounts.access import Access
from truant.accounts.models import Role
from truant.actors import Actor
from truant.catalog.models import Team
from truant.judge.durations import parse_duration

UNTIL = "until"
_LENGTHS = {"15m": "15 minutes", "1h": "1 hour", "4h": "4 hours", "1d": "1 day", UNTIL: "Until…"}


class OpenWindowForm(WindowForm):
    """The admin's form, without the start and the schedule that only an admin may plan."""

    start = duration = None  # type: ignore[assignment]
    lasts = forms.ChoiceField(
        label="For", choices=list(_LENGTHS.items()), initial="1h", widget=forms.RadioSelect
    )
    team = forms.ChoiceField(required=False, help_text="Whose services a pattern covers")

    class Meta:
        model = MaintenanceWindow
        fields = ["service", "environment", "task", "reason", "end", "timezone"]
        help_texts = {"service": "A name, a pattern such as pay-*, or * for every service"}

    def __init__(self, *args: Any, access: Access, now: datetime, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._access, self._now = access, now
        self.fields["service"].required = True
        self.fields["end"].help_text = self.fields["timezone"].help_text = ""
        teams = access.team_ids(Role.RESPONDER) or frozenset()
        if len(teams) > 1:
            names = Team.objects.filter(pk__in=teams).order_by("name").values_list("name", "name")
            self.fields["team"].choices = [("", "The service's own"), *names]  # type: ignore[attr-defined]
        else:
            del self.fields["team"]

    def clean(self) -> dict[str, Any] | None:
        data = self.cleaned_data
        typed_an_end = bool(data.get("end"))
        super().clean()
        if (lasts := data.get("lasts")) == UNTIL:
            if not typed_an_end and "end" not in self.errors:
                self.add_error("end", "Say when the maintenance ends.")
        elif lasts and typed_an_end:
            both = f"You chose {_LENGTHS[lasts]} and also gave an end. Choose “Until…” or clear it."
            self.add_error("end", both)
        elif lasts:
            data["end"] = self._now + timedelta(seconds=parse_duration(lasts))
        elif "end" not in self.errors:
            self.add_error("end", "Choose how long it lasts.")
        if "service" in data and "team" not in self.errors:
            self._find_team(data["service"], data.get("team", ""))
        return data

    def _find_team(self, service: str, team: str) -> None:
        try:
            self.instance.team = team_for_window(service, team, self._access)
        except NotYours as error:
            self.add_error("service", str(error))
        except forms.ValidationError:
            self.add_error("team", "Choose the team whose services this pattern covers.")

    def open(self, by: Actor) -> MaintenanceWindow:
        """Raises ValidationError if the operation refuses."""
        typed, now = self.instance, self._now
        seconds = (typed.end - now).total_seconds()
        return open_window(
            typed.service, seconds, now, by, typed.environment, typed.task, typed.team, typed.reason
        )
