"""Where pieces are read: in this process, or on a Dask cluster."""

import contextlib
import functools
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from tdoffline.core.errors import DataError, TdofflineError, import_extra
from tdoffline.core.progress import progress
from tdoffline.core.threads import thread_count
from tdoffline.pipeline.folding import fold_piece
from tdoffline.pipeline.pieces import Piece
from tdoffline.pipeline.sums import LabelTypes, Sums, added
from tdoffline.pipeline.survey import Reading

T = TypeVar("T")
R = TypeVar("R")

_LOOPBACK = "127.0.0.1"
_FAN_IN = 8
# Powers of two, as row groups usually are, so that few of those are decoded twice.
_FEWEST_ROWS = 1 << 20
_MOST_ROWS = 1 << 24
_TASKS_PER_THREAD = 4


class Workers:
    """This process. Each piece already keeps every core busy, so they take turns."""

    def map(self, function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
        """The results in the order of `items`."""
        return map(function, items)

    def each(self, how: Reading, types: LabelTypes, pieces: Sequence[Piece]) -> Iterator[Sums]:
        """The sums of each piece, in order."""
        return (fold_piece(how, piece) for piece in pieces)

    def merged(self, how: Reading, types: LabelTypes, pieces: Sequence[Piece]) -> Iterator[Sums]:
        """Sums that add up to those of all the pieces."""
        return self.each(how, types, pieces)


class Cluster(Workers):
    """A task depends only on its files, so Dask runs a lost worker's tasks again elsewhere."""

    def __init__(self, client: Any) -> None:
        self._client = client

    def map(self, function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
        return self._results(self._client.map(function, items, pure=False))

    def each(self, how: Reading, types: LabelTypes, pieces: Sequence[Piece]) -> Iterator[Sums]:
        most = self._rows_per_task(pieces)
        return self._results([self._tree(how, types, piece.divided(most)) for piece in pieces])

    def merged(self, how: Reading, types: LabelTypes, pieces: Sequence[Piece]) -> Iterator[Sums]:
        most = self._rows_per_task(pieces)
        leaves = [leaf for piece in pieces for leaf in piece.divided(most)]
        return self._results([self._tree(how, types, leaves)] if leaves else [])

    def _rows_per_task(self, pieces: Iterable[Piece]) -> int:
        tasks = _TASKS_PER_THREAD * max(1, sum(self._client.nthreads().values()))
        share = sum(piece.rows for piece in pieces) // tasks
        return int(min(max(1 << share.bit_length() >> 1, _FEWEST_ROWS), _MOST_ROWS))

    def _tree(self, how: Reading, types: LabelTypes, leaves: Sequence[Piece]) -> Any:
        """Only the root is held, so Dask frees all other sums as soon as they have been added."""
        level = self._client.map(functools.partial(fold_piece, how), leaves, pure=False)
        while len(level) > 1:
            groups = (level[at : at + _FAN_IN] for at in range(0, len(level), _FAN_IN))
            level = [self._client.submit(added, types, *group, pure=False) for group in groups]
        return level[0]

    def _results(self, futures: list[Any]) -> Iterator[Any]:
        futures.reverse()
        with progress("On the cluster", len(futures)) as advance:
            while futures:
                yield _result(futures.pop())
                advance(1)


@contextlib.contextmanager
def workers_at(address: str | None) -> Iterator[Workers]:
    """`address` is that of a Dask scheduler, or "local" for a worker process on each core."""
    if address is None:
        yield Workers()
        return
    distributed = import_extra("distributed", "cluster")
    with contextlib.ExitStack() as stack:
        if address == "local":
            address = stack.enter_context(local_cluster(thread_count())).scheduler_address
        try:
            # A client that was given a malformed address never closes, and the process hangs.
            distributed.comm.resolve_address(address)
            client = stack.enter_context(distributed.Client(address, set_as_default=False))
        except (OSError, ValueError) as error:
            raise TdofflineError(
                f"Could not reach a Dask scheduler at {address}: {error}. Give its address, such "
                "as tcp://scheduler:8786, or --cluster local."
            ) from error
        if not client.nthreads():
            logging.getLogger("tdoffline").info("Waiting for %s to get a worker.", address)
        yield Cluster(client)


def local_cluster(workers: int) -> Any:
    """Processes of one thread each, which only this machine can reach."""
    return import_extra("distributed", "cluster").LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host=_LOOPBACK,
        # Even without a dashboard the scheduler opens a port, by default a fixed one.
        dashboard_address=f"{_LOOPBACK}:0",
        scheduler_kwargs={"dashboard": False},
        env={"TDOFFLINE_THREADS": "1", "POLARS_MAX_THREADS": "1"},
        memory_limit=0,
        silence_logs=logging.CRITICAL,
    )


def _result(future: Any) -> Any:
    try:
        return future.result()
    except DataError as error:
        raise DataError(f"On a worker: {error}") from error
    except TdofflineError:
        raise
    except Exception as error:  # Whatever happens on another machine arrives as its own type.
        cause = str(error).strip().partition("\n")[0][:300]
        raise TdofflineError(
            f"The cluster failed with {type(error).__name__}: {cause}\nIts scheduler and workers "
            "need this version of tdoffline, and memory for the log's distinct transitions."
        ) from error
