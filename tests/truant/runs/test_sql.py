"""One statement over many rows, on whichever database the tests use."""

from typing import NamedTuple

import pytest
from django.db import connection

from tests.factories import TaskFactory
from truant.catalog.models import Task
from truant.runs.sql import over_rows
from truant.runs.tuning import discard_plans

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture(params=["db", "writers_db"])
def database(request):
    request.getfixturevalue(request.param)


class Named(NamedTuple):
    task_id: int
    partition: str


def test_columns_take_the_names_of_a_named_tuple(database):
    rows = [Named(1, "eu"), Named(2, "us")]
    assert over_rows('SELECT v."partition" FROM v WHERE v.task_id = 2', rows) == [("us",)]


def test_more_rows_than_one_statement_can_take_are_all_read(database):
    rows = [(n, -n) for n in range(17_000)]
    assert sorted(over_rows("SELECT v.up, v.down FROM v", rows, "up, down")) == rows


def test_an_update_reads_the_rows(database):
    task = TaskFactory()
    sql = "UPDATE catalog_task SET name = v.new_name FROM v WHERE id = v.task_id"
    assert over_rows(sql, [(task.pk, "renamed")], "task_id, new_name") == []
    assert Task.objects.get().name == "renamed"


def test_values_come_back_exactly(database):
    rows = [
        (2**53, 1798856283.1234567, True, "\u00e9\\'\"%s$1\n", None),
        (-1, 1e-300, False, "", None),
        (None, None, None, None, None),
    ]
    select = "SELECT a, CAST(b AS double precision), c, d, e FROM v"
    assert over_rows(select, rows, "a, b, c, d, e") == rows


def test_one_prepared_statement_serves_any_number_of_rows(writers_db):
    for size in (1, 2, 3):
        assert len(over_rows("SELECT n FROM v", [(1000**size,)] * size, "n")) == size
    if connection.vendor == "postgresql":
        prepared = connection.connection.execute("SELECT name FROM pg_prepared_statements")
        assert prepared.rowcount == 1
    discard_plans()
    assert over_rows("SELECT n FROM v", [(7,)], "n") == [(7,)]
