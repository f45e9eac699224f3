from datetime import date
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from tests.factories import NOON
from tests.support.reported_runs import days_ago, report_run
from truant.accounts.access import EVERYTHING
from truant.runs.totals.cost_report import Grouping, cost_report

pytestmark = pytest.mark.django_db
RENAME = '[[cost_centers]]\nold = "growth"\nnew = "marketing"\ndate = 2027-02-20\n'


@pytest.fixture
def apply(tmp_path):
    def run(text, *flags):
        (path := tmp_path / "truant.toml").write_text(text)
        call_command("apply", str(path), *flags, stdout=StringIO())

    return run


def centers():
    lines = cost_report(
        date(2027, 2, 1), date(2027, 3, 1), Grouping.COST_CENTER, EVERYTHING, NOON.timestamp()
    ).lines
    return {subject.cost_center for subject, _ in lines}


def test_the_file_renames_a_centre_and_pruning_undoes_it(apply):
    report_run("before", days_ago(20), cost_center="growth")
    report_run("after", days_ago(1), cost_center="marketing")
    apply(RENAME)
    apply(RENAME.replace("2027-02-20", '"2027-02-20"'))
    assert centers() == {"marketing"}
    apply("", "--prune")
    assert centers() == {"growth", "marketing"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (RENAME.replace("marketing", "growth"), "new: The new name is the same"),
        (RENAME.replace("2027-02-20", '"March"'), "date: must be written like"),
        (RENAME.replace("date = 2027-02-20", ""), "date: this key needs a value"),
        (RENAME + RENAME.replace("marketing", "sales"), "a duplicate"),
    ],
)
def test_a_bad_rename_is_refused_with_its_key(apply, text, cause):
    with pytest.raises(CommandError, match=cause):
        apply(text)
