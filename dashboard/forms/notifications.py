"""The admin's forms that say who is told: channels, rules and the digest."""

import json
import re
from typing import Any

from django import forms
from django.utils import timezone as clock

from dashboard.forms.fields import DurationField, HeadersField, LinesField, SecretField
from dashboard.forms.times import ZoneField
from notifications.channels.kinds import KINDS
from notifications.models import Channel, Rule
from notifications.operations import check_channels_of
from truant.addresses import bare_address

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
