import pytest
import time_machine

from issues.models import Action, HistoryEntry
from notifications.models import Delivery
from tests.notifications.conftest import channel, route
from tests.support.timeline import Timeline, at
from truant.actors import Actor, Via
from truant.catalog.models import Override
from truant.catalog.override_order import save_overrides
from truant.judge.times import as_datetime


class Story(Timeline):
    """A timeline with a webhook, in which the clock follows the reports and passes."""

    def __init__(self, clock):
        super().__init__()
        self._clock, self.hook = clock, channel()

    def at(self, when):
        self._clock.move_to(as_datetime(at(when)))
        return as_datetime(at(when))

    def post(self, events, received, *args):
        self.at(received)
        super().post(events, received, *args)

    def scan(self, when):
        self.at(when)
        kinds = super().scan(when)
        route()
        return kinds

    def set(self, when, by, task="job", **values):
        override = Override.objects.filter(task=task).first() or Override(task=task)
        override.enabled = values.pop("enabled", True)
        override.thresholds = override.thresholds | values
        save_overrides([override], self.at(when), Actor(by, Via.COMMAND))

    def messages(self, to=None):
        return [d.message for d in Delivery.objects.filter(channel=to or self.hook).order_by("id")]

    def events(self):
        return [event for message in self.messages() for event in message["events"]]

    def ending(self):
        """The reason, author and note of the only resolve, which a webhook got unless quiet."""
        entry = HistoryEntry.objects.get(action=Action.RESOLVED)
        told = [(e["reason"], e["by"] or "truant") for e in self.events() if e["reason"]]
        assert told == [(entry.reason, entry.by)] * entry.announce
        assert ("Recovered" in str(self.messages())) == (entry.reason == "recovered")
        return entry.reason, entry.by, entry.note


@pytest.fixture
def t(db):
    with time_machine.travel(as_datetime(at("00:00")), tick=False) as clock:
        yield Story(clock)
