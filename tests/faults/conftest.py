import pytest

from tests.faults.site import Site


@pytest.fixture
def make_site(request):
    def make(truant, config=""):
        site = Site(truant, config)
        request.addfinalizer(site.close)
        return site

    return make


@pytest.fixture(params=["sqlite", "postgresql"])
def site(request, make_truant, make_site):
    """Not yet started: SQLite with the timer, or PostgreSQL with Celery."""
    truant = make_truant(request.param)
    if request.param == "postgresql":
        truant.env["REDIS_URL"] = request.getfixturevalue("redis_server").url
    return make_site(truant)
