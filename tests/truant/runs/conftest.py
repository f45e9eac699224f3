import pytest
from django.db import connection

from truant.runs.tuning import tune_for_small_batches


@pytest.fixture
def writers_db(transactional_db):
    """The database through a connection like the writer's, which prepares its statements."""
    tune_for_small_batches()
    yield
    connection.close()
