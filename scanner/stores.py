"""Reading several connections at once, so that one's failure leaves the others unaffected."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from issues.blindness import Spot
from scanner.fetch import StoreError, in_background
from scanner.models import Connection

S = TypeVar("S")
T = TypeVar("T")


def read_each(stores: Iterable[S], read: Callable[[S], T]) -> tuple[dict[S, T], list[StoreError]]:
    futures = {store: in_background(lambda store=store: read(store)) for store in stores}  # type: ignore[misc]
    answers, errors = {}, []
    for store, future in futures.items():
        try:
            answers[store] = future.result()
        except StoreError as error:
            errors.append(error)
    return answers, errors


def spot_for(error: StoreError) -> Spot:
    connection: Connection = error.connection
    return Spot(f"connection:{connection.pk}", str(error), store=connection.name)
