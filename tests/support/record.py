"""A task's record, in a form that is short to write down."""

from truant.catalog.models import Task
from truant.runs.totals.record.days import read_days
from truant.runs.totals.reliability import task_records

LETTERS = "olfmsu"
"""On time, late, failed, missed, skipped and unknown."""


def outcomes(now, name="job"):
    """A letter for each due time, in order. It checks that the report's sums agree."""
    [record] = task_records(Task.objects.filter(name=name), None, None, now)
    marks = read_days({record.task_id: 0})[record.task_id].marks()
    letters = "".join(LETTERS[outcome] for _, outcome in marks)
    assert list(record.counts) == [letters.count(letter) for letter in LETTERS]
    return letters
