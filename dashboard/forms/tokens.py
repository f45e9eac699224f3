"""The form that makes an API token, for the account page and the admin."""

from datetime import datetime, timedelta
from typing import Any

from django import forms
from django.http import HttpRequest

from dashboard.forms.fields import DurationField
from dashboard.server.gate import actor_of
from truant.accounts.models import ApiToken
from truant.accounts.tokens import issue_token
from truant.catalog.validators import validate_printable


class TokenForm(forms.ModelForm):
    name = forms.CharField(
        required=False, max_length=100, validators=[validate_printable], help_text="What it is for"
    )
    expires = DurationField(
        label="Expires after", required=False, help_text="Such as 90d. Blank for never"
    )

    class Meta:
        model = ApiToken
        fields = ["name", "read_only"]

    def clean_expires(self) -> Any:
        if (seconds := self.cleaned_data["expires"]) == 0:
            raise forms.ValidationError("Write a time above zero, or leave it blank for never.")
        return seconds

    def issue(self, request: HttpRequest, now: datetime) -> str:
        """Save the token and return its secret."""
        if seconds := self.cleaned_data["expires"]:
            self.instance.expires_at = now + timedelta(seconds=seconds)
        return issue_token(self.instance, now, actor_of(request))
