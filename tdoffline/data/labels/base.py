"""What all kinds of labels share: their interface and their limits."""

import abc
import threading

import polars as pl

from tdoffline.core.arrays import Ids
from tdoffline.core.errors import DataError

MOST_LABELS = 20_000_000
MOST_LABEL_BYTES = 10_000
MOST_LABEL_PARTS = 1_000
MOST_BYTES_IN_ALL = 1 << 30


class BadLabels(DataError):
    """Labels that no table can hold. Whoever knows their file and column adds those."""


class Labels(abc.ABC):
    """The labels of one role and of its successor, such as `state` and `next_state`."""

    def __init__(self) -> None:
        self._lock = threading.Lock()

    @abc.abstractmethod
    def encode(self, cells: pl.Series) -> Ids:
        """The id of each cell. Threads may call this at once."""

    @abc.abstractmethod
    def decode(self, ids: Ids) -> pl.Series:
        """The label of each id, in the type that it came in."""

    @property
    @abc.abstractmethod
    def size(self) -> int:
        """All ids so far are below this."""

    @property
    def categoricals(self) -> list[pl.DataType | None]:
        """For each column, the type in which its text is encoded already."""
        return [None]

    def texts(self) -> list[pl.Series]:
        """For each part that is text, its distinct values so far."""
        return []


def check_size(labels: int, in_bytes: int = 0) -> None:
    if labels > MOST_LABELS or in_bytes > MOST_BYTES_IN_ALL:
        past = f"{MOST_LABELS:,}" if labels > MOST_LABELS else f"{MOST_BYTES_IN_ALL >> 20:,} MiB of"
        raise BadLabels(
            f"more than {past} distinct labels, too many for a table. If this is a row id, name "
            "another column with --column. If it is a measurement, cut it with --bins COLUMN=N."
        )
