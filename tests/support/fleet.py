"""A timeline of one task that runs on several hosts, partitions or schedules."""

from issues import ledger
from issues.events import Triage
from issues.models import Action, Issue
from scanner.lanes.forgetting import forget_lanes
from scanner.lanes.shown import lanes_of
from tests.support.timeline import Timeline, at
from truant.actors import Actor, Via
from truant.catalog.models import Override
from truant.catalog.override_order import save_overrides
from truant.judge.times import as_datetime

HOURLY = {"schedule": "0 * * * *"}
WEEKDAYS, WEEKENDS = {"schedule": "0 2 * * 1-5"}, {"schedule": "0 6 * * 6,0"}


class Fleet(Timeline):
    def each(self, names, hours, kind="host", declared=HOURLY, **fields):
        """They all run at these hours of 1 March, a second apart."""
        for hour in hours:
            for index, name in enumerate(names):
                when = at("00:00") + hour * 3600 + index
                self.run(when, took=10, **{kind: name}, **declared, **fields)

    def both_lines(self, days, **fields):
        """1 March is a Monday."""
        for day in days:
            is_weekend = (day - 1) % 7 >= 5
            line, hour = (WEEKENDS, "06") if is_weekend else (WEEKDAYS, "02")
            self.run(f"03-{day:02} {hour}:00", **line, **fields)

    def lanes(self):
        return sorted(str(lane) for lane in lanes_of([self.task().pk])[self.task().pk])

    def forget(self, name, when):
        forget_lanes(self.task(), [(None, name)], as_datetime(at(when)), Actor("ada", Via.COMMAND))

    def set_hosts(self, hosts, when="00:00"):
        override = Override.objects.first() or Override(task="job")
        override.hosts = hosts
        save_overrides([override], as_datetime(at(when)), Actor("ada", Via.COMMAND))

    def resolve(self, when):
        everything = dict.fromkeys(Issue.objects.values_list("pk", flat=True))
        ledger.triage(everything, Triage(Action.RESOLVED, "ada"), as_datetime(at(when)))
