"""The dashboard's forms for a task: parts of the admin's, and what its lines are made from."""

from collections.abc import Callable
from typing import Any, NamedTuple

from django import forms

from dashboard.forms.catalog import TaskForm
from dashboard.forms.thresholds import OverrideForm
from dashboard.forms.vetting import Vetted
from truant.accounts.access import Access
from truant.catalog.keys import digest_of, service_of
from truant.catalog.models import MAX_ENVIRONMENT_NAME, MAX_SERVICE_NAME, Service
from truant.catalog.models.former_schedules import SCHEDULE_FIELDS
from truant.catalog.registry import find_services
from truant.catalog.validators import validate_printable
from truant.judge.facts import DEFAULT_ENVIRONMENT, ServiceKey
from truant.judge.threshold_origins import ThresholdOrigin
from truant.judge.thresholds import Value

# A phone would otherwise capitalise and correct names and commands.
_AS_TYPED = {"autocomplete": "off", "autocapitalize": "off", "spellcheck": "false"}
_SCHEDULE_HELP = {
    "schedule": "The five fields of its crontab line, or a systemd OnCalendar expression.",
    "timezone": "That of the host or scheduler that runs it, such as Europe/Berlin.",
    "every": "The time from one run to the next, such as 15m.",
}


class EditTaskForm(TaskForm):
    after = completion_url = without_keyword = None  # type: ignore[assignment]

    class Meta(TaskForm.Meta):
        fields = [*SCHEDULE_FIELDS, "description", "tags"]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["schedule"].widget.attrs |= _AS_TYPED | {"rows": 1}
        self.fields["timezone"].widget.attrs |= _AS_TYPED | {"list": "zones", "placeholder": "UTC"}
        for name, help_text in _SCHEDULE_HELP.items():
            self.fields[name].help_text = help_text
        self.fields["every"].label = "Or a period"


class NewTaskForm(EditTaskForm):
    """Takes the service by name. If that is new, `instance.service` is not saved yet."""

    service = forms.CharField(
        max_length=MAX_SERVICE_NAME,
        validators=[validate_printable],
        widget=forms.TextInput(_AS_TYPED | {"list": "services"}),
        help_text="The group of tasks that it belongs to. A new name adds a service.",
    )
    environment = forms.CharField(
        required=False,
        empty_value=DEFAULT_ENVIRONMENT,
        max_length=MAX_ENVIRONMENT_NAME,
        validators=[validate_printable],
        widget=forms.TextInput(_AS_TYPED),
    )

    class Meta(EditTaskForm.Meta):
        fields = ["name", *EditTaskForm.Meta.fields]

    def __init__(self, *args: Any, may_use: Callable[[Service], bool], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._may_use = may_use
        self.fields["name"].validators.append(validate_printable)
        self.fields["name"].widget.attrs |= _AS_TYPED | {"autofocus": not self.is_bound}
        if offered := self.initial.get("service"):
            service: Any = self.fields["service"]
            service.required, service.empty_value = False, offered
            service.widget.attrs["placeholder"] = offered

    def clean(self) -> dict[str, Any] | None:
        data = self.cleaned_data
        if (name := data.pop("service", None)) and "environment" in data:
            key = ServiceKey(name, data["environment"])
            service = find_services([key]).get(key) or Service(**key._asdict())
            if self._may_use(service):
                data["service"] = self.instance.service = service
            else:
                self.add_error("service", "You may not add a task to a service of this name.")
        return super().clean()


class Change(NamedTuple):
    label: str
    old: str
    new: str


class TaskThresholdsForm(Vetted, OverrideForm):
    """Edits the override that `override_for_task` gives."""

    guards_new_row = True
    severity = hosts = None  # type: ignore[assignment]

    class Meta(OverrideForm.Meta):
        fields = ["runbook"]

    def __init__(
        self, *args: Any, origins: list[ThresholdOrigin], access: Access, **kwargs: Any
    ) -> None:
        self.origins, self.access = origins, access
        super().__init__(*args, **kwargs)
        self.fields["runbook"].help_text = "A URL, shown in every message about its problems."

    def inherited(self) -> dict[str, Value]:
        return {one.threshold.name: one.without(self.instance.pk).value for one in self.origins}

    def changes(self) -> list[Change]:
        """What the valid form changes, with each threshold's effective value before and after."""
        edited, own = self.instance.edited_keys("thresholds"), self.instance.thresholds
        values, changes = self.inherited() | own, []
        for origin in self.origins:
            if (name := origin.threshold.name) in edited:
                new = origin.threshold.format(values[name]) + " (inherited)" * (name not in own)
                changes.append(Change(str(self[name].label), origin.in_words, new))
        if "runbook" in self.changed_data:
            old, new = self.initial["runbook"], self.instance.runbook
            changes.append(Change("Runbook", old or "blank", new or "blank"))
        return changes


class JobLinesForm(forms.Form):
    """Nothing in it is stored."""

    command = forms.CharField(
        label="Your job's command",
        required=False,
        max_length=2000,
        widget=forms.TextInput(_AS_TYPED),
        help_text="As you would type it in a shell. It goes into the lines below, and is not kept.",
    )
    key = forms.CharField(
        label="Report key", required=False, max_length=200, widget=forms.TextInput(_AS_TYPED)
    )

    def __init__(self, *args: Any, service: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._service = service

    def clean_command(self) -> str:
        if not (command := self.cleaned_data["command"]).replace("\t", " ").isprintable():
            raise forms.ValidationError("A crontab's command is one line of printable characters.")
        return command

    def clean_key(self) -> str:
        if (key := self.cleaned_data["key"]) and service_of(digest_of(key)) != self._service:
            raise forms.ValidationError(f"This is not a working key for {self._service}.")
        return key
