"""The server's Prometheus metrics."""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from tdoffline.pipeline.service import Service

_BOUNDS = (0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1.0)


class Metrics(Collector):
    """Only the event loop records requests, so plain numbers do, without a lock's cost."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._requests: defaultdict[tuple[str, int], int] = defaultdict(int)
        self._buckets = [0] * (len(_BOUNDS) + 1)
        self._seconds = 0.0

    def record(self, route: str, status: int, seconds: float) -> None:
        self._requests[route, status] += 1
        self._buckets[bisect.bisect_left(_BOUNDS, seconds)] += 1
        self._seconds += seconds

    def collect(self) -> Iterator[Metric]:
        requests = CounterMetricFamily(
            "tdoffline_requests", "Requests.", labels=["route", "status"]
        )
        for (route, status), count in self._requests.items():
            requests.add_metric([route, str(status)], count)
        yield requests
        buckets = zip(
            [*map(str, _BOUNDS), "+Inf"], itertools.accumulate(self._buckets), strict=True
        )
        yield HistogramMetricFamily(
            "tdoffline_request_seconds", "Time to answer.", list(buckets), self._seconds
        )
        service = self._service
        for name, meaning, count in (
            ("states", "States asked for.", service.answered),
            ("unknown_states", "States that the model did not know.", service.unknown),
            ("models_loaded", "Models put into service.", service.swaps),
            ("relearn_failures", "Attempts to relearn that failed.", service.failures),
        ):
            yield CounterMetricFamily(f"tdoffline_{name}", meaning, count)
        healthy = service.served is not None and service.problem is None
        yield GaugeMetricFamily("tdoffline_healthy", "1 if the health is ok, else 0.", healthy)
