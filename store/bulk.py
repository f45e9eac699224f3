"""Writes of many rows in one statement, without building a model for each."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from django.db import connection
from django.db.models import Model

T = TypeVar("T")


def chunks(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def update_rows(model: type[Model], columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Each row holds the values of `columns`, then the id."""
    quote = connection.ops.quote_name
    assignments = ", ".join(f"{quote(column)} = %s" for column in columns)
    _execute(f"UPDATE {quote(model._meta.db_table)} SET {assignments} WHERE id = %s", rows)


def upsert_rows(model: type[Model], columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """The first of `columns` is the table's key."""
    key, *rest = names = [connection.ops.quote_name(column) for column in columns]
    _execute(
        f"INSERT INTO {connection.ops.quote_name(model._meta.db_table)} ({', '.join(names)}) "
        f"VALUES ({', '.join(['%s'] * len(names))}) ON CONFLICT ({key}) "
        f"DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in rest)}",
        rows,
    )


def _execute(sql: str, rows: Sequence[Sequence[Any]]) -> None:
    if rows:
        with connection.cursor() as cursor:
            cursor.executemany(sql, rows)
