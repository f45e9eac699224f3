"""Forms for a key and a task, shared by the admin and the dashboard."""

from copy import copy
from typing import Any

from django import forms
from django.utils import timezone as clock
from django.utils.text import capfirst

from dashboard.forms.fields import DurationField, LinesField, MaskedURLField, ParagraphsField
from dashboard.forms.stale import RefusesStale
from dashboard.forms.untouched import is_untouched
from truant.accounts.access import Access
from truant.accounts.dependencies import cycle_in_words, references_to_store, visible_references
from truant.catalog.configuration import Origin
from truant.catalog.dependencies.declaring import DependencyCycle, refuse_cycles
from truant.catalog.keys import check_key
from truant.catalog.models import ReportKey, Task
from truant.catalog.models.former_schedules import SCHEDULE_FIELDS
from truant.catalog.ownership import Owners
from truant.catalog.ping_names import PingNameTaken, claim_ping_names
from truant.catalog.references import validate_references
from truant.catalog.schedules import declare_schedule
from truant.judge.schedules.errors import ScheduleError
from truant.judge.schedules.schedule import DIALECTS
from truant.runs.protocols.ping_filters import FILTER_FIELDS


def _choice_with_default(model: Any, name: str) -> forms.Field:
    """A select that a request may leave out, which then means the field's default."""
    field = model._meta.get_field(name)
    return forms.TypedChoiceField(
        choices=field.choices, required=False, empty_value=field.default, help_text=field.help_text
    )


class ReportKeyForm(forms.ModelForm):
    access = _choice_with_default(ReportKey, "access")

    def clean(self) -> None:
        super().clean()
        if not self.errors:
            check_key(ReportKey(**self.cleaned_data), Owners.load())


class TaskForm(RefusesStale, forms.ModelForm):
    """Edits a task. Fields that the person did not touch keep whatever jobs last reported."""

    access: Access
    """The admin page sets it."""
    reported_fields = (*SCHEDULE_FIELDS, "scheduler")

    tags = LinesField(required=False, help_text="One a line. Search and rules can use them.")
    description = ParagraphsField(required=False, help_text="Plain text, shown on its page.")
    schedule = forms.CharField(
        required=False,
        max_length=500,
        widget=forms.Textarea(attrs={"rows": 2, "cols": 40}),
        help_text="Cron, such as 30 2 * * *, or systemd OnCalendar. "
        "With no schedule and no period, the job's own reports may set them.",
    )
    every = DurationField(
        required=False, help_text="Instead of a schedule: a period from its last run, such as 15m."
    )
    timezone = forms.CharField(
        label="Time zone", required=False, help_text="An IANA name, such as Europe/Berlin."
    )
    dialect = forms.ChoiceField(
        choices=[(name, name) for name in DIALECTS],
        required=False,
        help_text="Whose rules to read a cron schedule by.",
    )
    after = LinesField(
        label="Runs after",
        required=False,
        help_text="The tasks whose output it needs, one a line: name, or service/name.",
    )
    completion_url = MaskedURLField(
        label="Completion URL",
        required=False,
        help_text="Asked whether the run {run_id} was committed: 200 means yes, 404 means no.",
    )
    without_keyword = _choice_with_default(Task, "without_keyword")

    class Meta:
        model = Task
        fields = ["service", "name", *SCHEDULE_FIELDS, "scheduler", "slug", "uuid"]
        fields += ["completion_url", "tags", "description", "after", *FILTER_FIELDS]
        labels = {"uuid": "UUID"}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if "after" in self.fields and (task := self.instance).after:
            self.initial["after"] = visible_references(self.access, task.key, task.after)

    def clean(self) -> dict[str, Any] | None:
        data, task = self.cleaned_data, self.instance
        edited = {name for name in self.changed_data if not is_untouched(self[name])}
        edited = edited if task.pk else set(self.fields)
        if edited & set(SCHEDULE_FIELDS) and data.keys() >= set(SCHEDULE_FIELDS):
            typed = {name: data[name] for name in SCHEDULE_FIELDS}
            try:
                declare_schedule(task, **typed, by=Origin.PERSON, now=clock.now().timestamp())
            except ScheduleError as error:
                self.add_error(error.field, str(error))
        for name in data.keys() & set(self.reported_fields):
            if name in SCHEDULE_FIELDS or name not in edited:
                data[name] = getattr(task, name)
        if "after" in data and (task.pk or data.keys() >= {"service", "name"}):
            self._clean_references(data["after"])
        if task.pk is None:
            task.origin = Origin.PERSON
            service_id = getattr(data.get("service"), "pk", None)
            namesakes = Task.objects.filter(service=service_id, is_queue=False)
            if namesakes.filter(name=data.get("name")).exists():
                self.add_error("name", "Another task of this service has this name.")
        if "service" in self.errors:
            # Django's autocomplete widget would look the bad value up as an id, and crash.
            self.data = {name: value for name, value in self.data.items() if name != "service"}
        return super().clean()

    def _clean_references(self, typed: list[str]) -> None:
        data, task = self.cleaned_data, copy(self.instance)
        if task.pk is None:
            task.service, task.name = data["service"], data["name"]
        try:
            validate_references(typed := list(dict.fromkeys(typed)))
            data["after"] = task.after = references_to_store(self.access, task, typed)
            refuse_cycles([task])
        except forms.ValidationError as error:
            self.add_error("after", error)
        except DependencyCycle as cycle:
            self.add_error("after", capfirst(cycle_in_words(self.access, cycle)))

    def validate_unique(self) -> None:
        """Replaces Django's check, which would refuse the UUID of a retired task."""
        try:
            claim_ping_names([self.instance])
        except PingNameTaken as error:
            self.add_error(error.field, capfirst(str(error)))
