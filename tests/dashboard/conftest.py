import pytest

from tests.dashboard.callers import Caller, user_in


@pytest.fixture
def api(db):
    """The API, called by the responder `oncall`."""
    return Caller(user_in("responder", "oncall"))
