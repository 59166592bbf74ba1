"""Spreading work over the cores. Kernels and Polars release the GIL, so threads suffice."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def thread_count() -> int:
    """`TDOFFLINE_THREADS`, else the cores that this process may use."""
    chosen = os.environ.get("TDOFFLINE_THREADS", "")
    if chosen.isdigit():
        return max(1, int(chosen))
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def ordered_map(function: Callable[[T], R], items: Iterable[T], most: int = 16) -> Iterator[R]:
    """`map` on up to `most` threads. It works only a little ahead, so memory stays bounded."""
    threads = min(thread_count(), most)
    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
