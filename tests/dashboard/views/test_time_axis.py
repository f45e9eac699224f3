from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from dashboard.views.time_axis import round_moments


@pytest.mark.parametrize(
    ("zone", "start", "hours", "step", "shown"),
    [
        ("Asia/Kathmandu", "2027-03-01 00:10", 3, 1, ["01:00", "02:00", "03:00"]),
        ("Europe/Berlin", "2027-10-31 01:00", 4, 1, ["01:00", "02:00", "02:00", "03:00"]),
        ("Europe/Berlin", "2027-03-28 01:00", 2, 1, ["01:00", "03:00"]),
        ("Europe/Berlin", "2027-10-29 12:00", 96, 24, ["00:00"] * 4),
    ],
)
def test_ticks_stay_on_round_times_when_the_clocks_change(zone, start, hours, step, shown):
    zone = ZoneInfo(zone)
    first = datetime.fromisoformat(start).replace(tzinfo=zone).timestamp()
    moments = round_moments(first, first + hours * 3600, step * 3600, zone)
    assert [f"{datetime.fromtimestamp(at, zone):%H:%M}" for at in moments] == shown
