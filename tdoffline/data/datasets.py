"""Writing a log as it is made, in bounded memory."""

import contextlib
import itertools
import queue
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import polars as pl
from polars.io.plugins import register_io_source

from tdoffline.data.output import Output

_Waiting = queue.Queue[pl.DataFrame | None]
_ROW_GROUP = 1 << 18


def write_dataset(
    frames: Iterator[pl.DataFrame], output: Output, metadata: Mapping[str, str]
) -> None:
    """Write at least one frame, all of one schema, as Parquet.

    Polars encodes on every core, but hides errors and signals while it does. So it runs on another
    thread, and the frames are made on this one.
    """
    first = next(frames)
    waiting: _Waiting = queue.Queue(maxsize=1)
    source = register_io_source(lambda *_: _drain(waiting), schema=first.schema)
    with output.writing() as path, ThreadPoolExecutor(1) as pool:
        sink = pool.submit(_sink, source, path, metadata)
        try:
            for frame in itertools.chain([first], frames):
                if not _hand_over(frame, waiting, sink):
                    break
        finally:
            _hand_over(None, waiting, sink)
        sink.result()


def _drain(waiting: _Waiting) -> Iterator[pl.DataFrame]:
    while (frame := waiting.get()) is not None:
        yield frame


def _sink(source: pl.LazyFrame, path: Path, metadata: Mapping[str, str]) -> None:
    source.sink_parquet(path, compression="lz4", row_group_size=_ROW_GROUP, metadata=dict(metadata))


def _hand_over(frame: pl.DataFrame | None, waiting: _Waiting, sink: Future[None]) -> bool:
    """Wait for room in the queue, unless the sink fails first."""
    while not sink.done():
        with contextlib.suppress(queue.Full):
            waiting.put(frame, timeout=0.1)
            return True
    return False
