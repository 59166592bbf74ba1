"""One file or frame, read in batches that remember where each row came from."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import polars as pl

from tdoffline.core.arrays import Flags, Longs
from tdoffline.core.errors import DataError

# A text table has this extra column, for whatever stands past the header's last field.
OVERFLOW = "\x00overflow"

# Smaller batches are dominated by Python's overhead; larger ones only take memory.
_FEWEST_ROWS = 1 << 16
_MOST_ROWS = 1 << 20


@dataclass(frozen=True)
class Table:
    """`first_line` is set for a table of text, whose cells have no types of their own.

    `spool` keeps alive the temporary file that `frame` reads, if there is one. `location`
    reopens a file and `stamp` changes when it does; both are empty for frames and streams.
    """

    name: str
    frame: pl.LazyFrame
    path: Path | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    first_line: int | None = None
    separator: str = ""
    spool: object = None
    location: str = ""
    stamp: str = ""

    @property
    def is_text(self) -> bool:
        return self.first_line is not None

    @cached_property
    def schema(self) -> dict[str, pl.DataType]:
        with reading(self.name):
            return {n: kind for n, kind in self.frame.collect_schema().items() if n != OVERFLOW}

    def batches(self, columns: Sequence[str]) -> Iterator["Batch"]:
        """The rows in order, without the empty rows of a text table."""
        wanted = list(dict.fromkeys([*columns, *[OVERFLOW] * self.is_text]))
        start = 0
        with reading(self.name):
            for frame in _evenly_sized(self.frame.select(wanted).collect_batches()):
                batch = Batch(self, frame, start)
                start += len(frame)
                batch = self._tidied(batch) if self.is_text else batch
                if len(batch.frame):
                    yield batch

    def whole(self) -> "Batch":
        """Every row and column at once, for tables that are not logs."""
        with reading(self.name):
            batch = Batch(self, self.frame.collect(), 0)
        batch = self._tidied(batch) if self.is_text else batch
        if not len(batch.frame):
            raise DataError(f"{self.name} has no rows.")
        return batch

    def _tidied(self, batch: "Batch") -> "Batch":
        frame = batch.frame.drop(OVERFLOW)
        if batch.frame[OVERFLOW].count():
            batch.refuse(
                batch.frame[OVERFLOW].is_not_null().to_numpy(),
                None,
                f"has more fields than the header. Quote any value that holds {self.separator!r}.",
            )
        if not all(column.has_nulls() for column in frame):
            return Batch(self, frame, batch.start)
        rows = np.arange(batch.start, batch.start + len(frame))
        kept = ~np.isin(rows, self._empty_rows)
        return Batch(self, frame.filter(kept), batch.start, rows[kept])

    @cached_property
    def _empty_rows(self) -> Longs:
        """Found from all columns, so that a row with only unread cells filled is not lost."""
        empty = pl.all_horizontal(pl.all().str.strip_chars().fill_null("") == "")
        return np.asarray(self.frame.select(empty.arg_true()).collect().to_series(), np.int64)


@dataclass(frozen=True)
class Batch:
    """Rows of a table from `start` on, or those in `rows` if there are gaps."""

    table: Table
    frame: pl.DataFrame
    start: int
    rows: Longs | None = None

    def refuse(self, bad: Flags, column: str | None, problem: str) -> NoReturn:
        """Raise for the first bad row. `{value}` in `problem` stands for its cell."""
        at = int(np.argmax(bad))
        row = self.start + at if self.rows is None else int(self.rows[at])
        place = f"{self.table.name}, row {row + 1:,}"
        if self.table.first_line is not None:
            place += f" (line {row + self.table.first_line:,})"
        if column is None:
            raise DataError(f"{place} {problem}")
        value = repr(self.frame[column][at])[:80]
        raise DataError(f"{place}, column {column!r}: {problem.replace('{value}', value)}")


@contextlib.contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn a library's complaint about a file into an error that names the file."""
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, EOFError) as error:
        cause = str(error).strip().partition("\n")[0][:300]
        remedy = "Save it as UTF-8." if "utf" in cause.lower() else "Is it damaged or cut short?"
        raise DataError(f"Could not read {name}: {cause}. {remedy}") from error


def _evenly_sized(frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    pending: list[pl.DataFrame] = []
    rows = 0
    for frame in frames:
        pending.append(frame)
        rows += len(frame)
        if rows >= _FEWEST_ROWS:
            yield from pl.concat(pending).iter_slices(_MOST_ROWS)
            pending, rows = [], 0
    if rows:
        yield pl.concat(pending)
