"""A PromQL store whose series belong to services."""

import time
from abc import ABC, abstractmethod

from scanner.clients.promql import LEAST_CLOCK_ERROR, PromQLClient, Series, span, tagged
from scanner.matchers import Labels
from scanner.models import Connection
from truant.judge.facts import ServiceKey


class ServiceStore(PromQLClient, ABC):
    """A store whose series belong to services.

    If Truant's clock was set back and the store's was not, `now` moves on to the store's time with
    the first answer. Otherwise Truant would see only the past until its clock had caught up.
    """

    def __init__(self, connection: Connection, now: float, newest_seen: float = 0) -> None:
        """`newest_seen` is the time of the newest sample that an earlier poll has read."""
        super().__init__(connection, now)
        self._must_compare_clocks = newest_seen > now + LEAST_CLOCK_ERROR

    def _ask(self, expression: str) -> list[Series]:
        rows = super()._ask(expression)
        if self._must_compare_clocks:
            self._must_compare_clocks = False
            if ahead := self._clock_ahead_by():
                self.now += ahead
                return super()._ask(expression)
        return rows

    def _clock_ahead_by(self) -> float:
        if (self._session.clock or 0) - time.time() <= LEAST_CLOCK_ERROR:
            return 0
        # That date may be a proxy's, so the store itself is asked.
        self.queries += 1
        rows = self._session.within_time(lambda: self._client.custom_query("vector(time())", {}))
        return max([0.0, *(float(row.value[1]) - time.time() for row in rows)])

    @abstractmethod
    def service_of(self, labels: Labels) -> ServiceKey: ...

    def newest_samples(
        self, times: str, metric: str, since: float, step: float
    ) -> tuple[dict[ServiceKey, float], list[float]]:
        """Each service's highest value of `times`, and when `metric` or `up` had any sample."""
        anything = tagged(f"max(timestamp(up) or timestamp({metric}))", "store")
        newest: dict[ServiceKey, float] = {}
        moments = []
        for row in self.query(f"({times} or {anything})[{span(self.now - since)}:{span(step)}]"):
            values = [float(value) for _, value in row.values]
            if "truant" in row.metric:
                moments += values
            else:
                service = self.service_of(row.metric)
                newest[service] = max(newest.get(service, 0), *values)
        return newest, moments
