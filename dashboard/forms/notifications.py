"""The admin's forms: addresses and durations as people type them, and secrets never shown."""

import json
import re
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from django import forms
from django.utils import timezone as clock

from dashboard.forms.fields import DurationField, HeadersField, LinesField, SecretField
from dashboard.forms.stale import RefusesStale
from dashboard.forms.times import WallTimeField, ZoneField, in_zone, wall_time
from notifications.channels.kinds import KINDS
from notifications.models import Channel, Rule
from notifications.operations import check_channels_of
from truant.addresses import bare_address
from truant.judge.schedules.zones import parse_zone

_WINDOW_TIMES = ("start", "end")
# Commas, semicolons and line breaks separate addresses, except inside a quoted name.
_ENTRY = re.compile(r'(?:"(?:[^"\\\n]|\\.)*"|[^,;\n])+')


class AddressesField(forms.Field):
    widget = forms.Textarea(attrs={"rows": 3})

    def to_python(self, value: Any) -> list[str]:
        entries = [entry.strip() for entry in _ENTRY.findall(value or "")]
        # What cannot be read stays as typed, so that the model's check names it.
        return [bare_address(entry) for entry in entries if entry]

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, list) else value


class ChannelForm(forms.ModelForm):
    to = AddressesField(required=False, help_text="One address a line")
    url = SecretField(label="URL", required=False, help_text="The URL that the service gave you")
    secret = SecretField(required=False, help_text="Optional. Signs the body with HMAC")
    headers = HeadersField(
        required=False, help_text="Optional. One a line. What you type replaces them all."
    )

    class Media:
        js = ["admin-channel.js"]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # Someone who may only view the channel has no field to choose its kind.
        if "kind" in self.fields:
            kinds = {
                name: {"fields": kind.fields, "url_help": kind.url_help}
                for name, kind in KINDS.items()
            }
            self.fields["kind"].widget.attrs["data-kinds"] = json.dumps(kinds)

    def clean(self) -> dict[str, Any] | None:
        # Clear the stored secrets that the chosen kind does not use: the person cannot see them.
        kind = KINDS.get(self.cleaned_data.get("kind", ""))
        for name in Channel.SECRET_FIELDS:
            if kind and name not in kind.fields and not self.data.get(name):
                self.cleaned_data[name] = Channel._meta.get_field(name).get_default()  # type: ignore[union-attr]
        return super().clean()


class RuleForm(forms.ModelForm):
    tags = LinesField(
        required=False, help_text="One a line: only tasks with any of these tags. Blank for all."
    )
    after = DurationField(
        required=False,
        help_text="Tell of a problem only once it has stood this long with nobody acknowledging "
        "it, such as 15m. Blank for at once.",
    )
    cooldown = DurationField(
        required=False, help_text="After it fires, further news waits this long, such as 10m"
    )
    remind_every = DurationField(
        required=False, help_text="Repeat what is still open, such as 4h. Blank for never."
    )

    class Meta:
        widgets = {"channels": forms.CheckboxSelectMultiple}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        channels: Any = self.fields.get("channels")
        if channels:
            channels.queryset = channels.queryset.select_related("team")
            channels.label_from_instance = lambda channel: channel.full_name

    def clean(self) -> None:
        super().clean()
        if "team" not in self.errors:
            rule = Rule(team=self.cleaned_data.get("team"))
            check_channels_of(rule, self.cleaned_data.get("channels", ()))

    def clean_after(self) -> float:
        return self.cleaned_data["after"] or 0

    def clean_cooldown(self) -> float:
        return self.cleaned_data["cooldown"] or 0


class WindowForm(RefusesStale, forms.ModelForm):
    """Its start, its end and its schedule are all shown and read in the window's own zone."""

    start = WallTimeField("Start", "In the window's time zone. Blank for at once")
    end = WallTimeField("End", "In the window's time zone")
    duration = DurationField(required=False, help_text="How long it stays open, such as 2h")
    timezone = ZoneField("For the start, the end and the schedule, such as Europe/Berlin")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance.pk is None and "timezone" not in (kwargs.get("initial") or {}):
            self.initial["timezone"] = clock.get_current_timezone_name()
        for name in _WINDOW_TIMES:
            if self.instance.pk and (moment := getattr(self.instance, name)):
                self.initial[name] = wall_time(moment, parse_zone(self.instance.timezone))
        self._stored_end = self.instance.end

    def clean(self) -> dict[str, Any] | None:
        data = self.cleaned_data
        for name in _WINDOW_TIMES:
            # Without a zone, which is an error of its own, no time can be read.
            if data.get(name) and (wall := data.pop(name)) and "timezone" in data:
                try:
                    data[name] = self._moment(name, wall, parse_zone(data["timezone"]))
                except forms.ValidationError as error:
                    self.add_error(name, error)
        return super().clean()

    def _moment(self, name: str, wall: datetime, zone: ZoneInfo) -> datetime:
        """An untouched time stays exactly as stored, with its seconds, also in a repeated hour."""
        window = self.instance
        if window.pk and wall == self.initial.get(name) and zone == parse_zone(window.timezone):
            return getattr(window, name)
        return in_zone(wall, zone)

    def _post_clean(self) -> None:
        if self.errors.keys() & {*_WINDOW_TIMES, "timezone"}:
            return  # The model would take a time that could not be read for a missing one.
        super()._post_clean()  # type: ignore[misc]
        end, now = self.cleaned_data.get("end"), clock.now()
        if end and end is not self._stored_end and end <= now:
            there = now.astimezone(end.tzinfo)
            self.add_error(
                "end", f"That has passed: it is {there:%H:%M on %-d %b %Y} in {end.tzinfo}."
            )


class DigestSettingsForm(forms.ModelForm):
    to = AddressesField(required=False, help_text="One address a line")
    timezone = ZoneField("The zone of that time of day, such as Europe/Berlin")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        zone = self.instance.zone if self.instance.pk else clock.get_current_timezone()
        self.initial["timezone"] = str(zone)

    def clean_timezone(self) -> str:
        """A digest that follows the TIME_ZONE setting goes on doing so until its zone is edited."""
        is_untouched = self.instance.pk and "timezone" not in self.changed_data
        return self.instance.timezone if is_untouched else self.cleaned_data["timezone"]
