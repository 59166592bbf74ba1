"""One file or frame, read in batches that remember where each row came from."""

import contextlib
import lzma
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import polars as pl

from tdoffline.core.arrays import Flags, Longs
from tdoffline.core.errors import DataError
from tdoffline.data import times
from tdoffline.data.stores import redacted

# A text table has this extra column, for whatever stands past the header's last field.
OVERFLOW = "\x00overflow"

# Smaller batches are dominated by Python's overhead; larger ones only take memory.
_FEWEST_ROWS = 1 << 16
_MOST_ROWS = 1 << 20
_SMALL_FILE_BYTES = 1 << 22

_COMPLAINTS = (
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
    OSError,
    EOFError,
    NotImplementedError,
    UnicodeError,
    lzma.LZMAError,
    zipfile.BadZipFile,
    zlib.error,
)


@dataclass(frozen=True)
class Table:
    """`first_line` is set for a table of text, whose cells have no types of their own.

    `spool` keeps alive what `frame` reads, if that is not the local file `path`. `location`
    reopens a file and `stamp` changes when it does; both are empty for frames and streams.
    `sample` has the first cells of a text table. `partition` names the columns that come from the
    names of folders. `diagnose` raises a better error, if it can, once reading has failed.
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
    sample: Mapping[str, Sequence[str]] = field(default_factory=dict, repr=False)
    partition: tuple[str, ...] = ()
    diagnose: Callable[[], None] | None = None

    @property
    def is_text(self) -> bool:
        return self.first_line is not None

    @property
    def is_small_file(self) -> bool:
        try:
            return self.path is not None and self.path.stat().st_size < _SMALL_FILE_BYTES
        except OSError:  # It is in an object store, or reading will say what is wrong.
            return False

    @cached_property
    def schema(self) -> dict[str, pl.DataType]:
        with reading(self.name):
            return {n: kind for n, kind in self.frame.collect_schema().items() if n != OVERFLOW}

    def batches(self, columns: Sequence[str]) -> Iterator["Batch"]:
        """The rows in order, without the empty rows of a text table."""
        wanted = list(dict.fromkeys([*columns, *[OVERFLOW] * self.is_text]))
        start = 0
        with reading(self.name, self.diagnose):
            for frame in _evenly_sized(self.frame.select(wanted).collect_batches()):
                batch = Batch(self, frame, start)
                start += len(frame)
                batch = self._tidied(batch) if self.is_text else batch
                if len(batch.frame):
                    yield batch

    def whole(self) -> "Batch":
        """Every row and column at once, for tables that are not logs."""
        with reading(self.name, self.diagnose):
            batch = Batch(self, self.frame.collect(), 0)
        batch = self._tidied(batch) if self.is_text else batch
        if not len(batch.frame):
            raise DataError(f"{self.name} has no rows.")
        return batch

    def date_orders(self, column: str) -> list[times.Order]:
        """The orders of day, month and year that fit a whole column of text."""
        if column not in self._date_orders:
            cells = (batch.frame[column].cast(pl.String) for batch in self.batches([column]))
            self._date_orders[column] = times.possible_orders(times.distinct_dates(cells))
        return self._date_orders[column]

    @cached_property
    def _date_orders(self) -> dict[str, list[times.Order]]:
        return {}

    def _tidied(self, batch: "Batch") -> "Batch":
        frame = batch.frame.drop(OVERFLOW)
        if batch.frame[OVERFLOW].count():
            extra = (batch.frame[OVERFLOW].str.strip_chars() != "").fill_null(False)
            if extra.any():
                remedy = f"Quote any value that holds {self.separator!r}."
                batch.refuse(extra.to_numpy(), None, f"has more fields than the header. {remedy}")
        # A line of spaces fills the first column only.
        unsure = [next(iter(self.schema)), *self.partition]
        sure = [column for column in frame if column.name not in unsure]
        if not all(column.has_nulls() or str(column.min()) < "!" for column in sure):
            return Batch(self, frame, batch.start)
        rows = np.arange(batch.start, batch.start + len(frame))
        kept = ~np.isin(rows, self._empty_rows)
        return Batch(self, frame.filter(kept), batch.start, rows[kept])

    @cached_property
    def _empty_rows(self) -> Longs:
        """Found from all columns, so that a row with only unread cells filled is not lost."""
        empty = pl.all_horizontal(pl.exclude(self.partition).str.strip_chars().fill_null("") == "")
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
        value = repr(self.frame[column].slice(at, 1).to_list()[0])[:80]
        raise DataError(f"{place}, column {column!r}: {problem.replace('{value}', value)}")


@contextlib.contextmanager
def reading(name: str, diagnose: Callable[[], None] | None = None) -> Iterator[None]:
    """Turn a library's complaint about a file into an error that names the file."""
    try:
        yield
    except BaseException as error:
        # pyarrow is slow to import, and cannot have complained unless it is loaded.
        arrow = getattr(sys.modules.get("pyarrow"), "ArrowException", OSError)
        if not isinstance(error, (*_COMPLAINTS, arrow)):
            raise
        if diagnose:
            diagnose()
        raise DataError(f"Could not read {name}: {_explained(error)}") from error


def _explained(error: BaseException) -> str:
    cause = redacted(str(error).strip().partition("\n")[0])[:300].rstrip(".")
    if "AWS Error" in cause:
        return f"{cause}. Check the address, the credentials and the endpoint."
    if getattr(error, "errno", None):
        return f"{cause}."
    return f"{cause}. Is it damaged or cut short?"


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
