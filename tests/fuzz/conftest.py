import os
from random import Random

import pytest
import time_machine
from django.contrib.auth.models import User

from tests.factories import NOON
from tests.fuzz.trial import Trial
from tests.notifications.conftest import channel, smtp  # noqa: F401


@pytest.fixture
def random():
    return Random(os.environ.get("FUZZ_SEED", "0"))


@pytest.fixture
def trial(db, listen, smtp, caplog, random):  # noqa: F811
    """Every URL that Truant may contact is that of one listener."""
    with time_machine.travel(NOON, tick=False) as clock:
        trial = Trial(User.objects.create_superuser("fuzz"), listen, clock, random, caplog)
        channel("hook", url=trial.url)
        channel("mail", "email", to=["ops@example.com"])
        channel("chat", "apprise", url=trial.apprise_url)
        yield trial
