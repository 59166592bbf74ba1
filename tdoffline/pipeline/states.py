"""A model's states, and how to find raw states among them through its columns and bins."""

import bisect
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from tdoffline.core.arrays import Array
from tdoffline.core.errors import DataError
from tdoffline.core.matching import SEPARATOR, TextIndex
from tdoffline.core.model import Model
from tdoffline.data.bins import elements, joined, state_labels
from tdoffline.data.sources import open_table
from tdoffline.pipeline.index import Finder, finder, scalar_text

_SCALARS = (int, float, str, type(None))
_SEQUENCES = (list, tuple, np.ndarray)
_FLOAT32_LIMIT = float(np.finfo(np.float32).max)


class States:
    """Positions count along `labels`. A state that is not among them has the position -1."""

    def __init__(self, labels: pl.Series, model: Model) -> None:
        self.labels = labels
        self.columns = model.columns.get("state", ["state"])
        self._dtype = labels.dtype
        self._compound = labels.dtype.is_nested()
        self._depth = _list_depth(labels.dtype)
        self._narrow = "Float32" in str(labels.dtype) and "Float64" not in str(labels.dtype)
        self.bins = model.bins
        # `compact` makes one struct of several columns, which other tables still have apart.
        packed = len(self.columns) == 1 and isinstance(labels.dtype, pl.Struct)
        self.fields = labels.struct.fields if packed else []
        self._finders: dict[pl.DataType, Finder] = {}
        sample = labels.head(1)
        parts = sample.struct.unnest() if len(self.columns) > 1 else [sample]
        named = zip(parts, self.columns, strict=True)
        self.parts = [key for part, name in named for key, _ in elements(part, name)]
        if not self._compound:
            self.parts = self.columns
        self._edges = [model.bins.get(part) for part in self.parts]
        # Lists that were not binned may have any length.
        self._any_length = "List" in str(self._dtype) and not any(self._edges)

    def __getstate__(self) -> dict[str, Any]:
        """Finders are closures, which cannot be sent to another process."""
        return vars(self) | {"_finders": {}}

    def is_one(self, given: Any) -> bool:
        """Whether `given` is one state rather than several."""
        if isinstance(given, (*_SCALARS, bytes, Mapping)):
            return True
        if isinstance(given, _SEQUENCES) and self._depth > 1:
            return len(given) > 0 and _depth(given) <= self._depth
        if isinstance(given, _SEQUENCES):
            return self._compound and not all(isinstance(x, (*_SEQUENCES, Mapping)) for x in given)
        return not (isinstance(given, Iterable) or _is_frame(given))

    def are_apart(self, columns: Collection[str]) -> bool:
        """Whether `columns` have the fields of the model's one state column, and not that."""
        whole = self.columns[0] in columns and self.columns[0] not in self.fields
        return bool(self.fields) and not whole and set(self.fields) <= set(columns)

    def find_rows(self, frame: pl.DataFrame) -> Array:
        """The position of each row's state."""
        if self.are_apart(frame.columns):
            frame = frame[self.fields].to_struct(self.columns[0]).to_frame()
        cells = state_labels(frame, {"state": self.columns}, self.bins)
        if cells.dtype not in self._finders:
            self._finders[cells.dtype] = finder(self.labels, cells.dtype)
        try:
            return self._finders[cells.dtype](cells)
        except pl.exceptions.PolarsError as error:
            raise DataError(
                f"The states are of type {cells.dtype}, but the model's are {self._dtype}. "
                "Give them as they were logged."
            ) from error

    def find_many(self, given: Any) -> Array:
        """The positions of the states in a list, an array, a series or a frame."""
        if _is_frame(given):
            table = open_table(given)  # Keeps alive what the frame reads.
            return self.find_rows(table.frame.collect())
        if hasattr(given, "to_pylist"):
            given = pl.Series(given)
        if not isinstance(given, pl.Series):
            if getattr(given, "dtype", np.dtype(object)).kind not in "biufU":
                return np.array([self.find(state) for state in given], np.int32)
            given = pl.Series(np.asarray(given))
        if isinstance(self._dtype, pl.Struct) and isinstance(given.dtype, pl.Array):
            names = self.labels.struct.fields
            if given.dtype.size != len(names) or self.parts != self.columns:
                return self.find_many(given.to_list())
            given = joined([given.arr.get(at).alias(name) for at, name in enumerate(names)])
        if len(self.columns) > 1 and isinstance(given.dtype, pl.Struct):
            return self.find_rows(given.struct.unnest())
        return self.find_rows(given.to_frame(self.columns[0]))

    def find(self, state: Any) -> int:
        """The position of one state: a value, its parts in order, or a mapping of its columns."""
        if isinstance(state, Mapping) and len(self.columns) == 1:
            state = state.get(self.columns[0], state)
        if self._depth > 1:
            return self.index.of_text(self._bracketed(state))
        values = [state] if type(state) in _SCALARS else list(self._flat(state, self._dtype))
        if len(values) != len(self._edges):
            if state is not None and not self._any_length:
                raise self._misshapen()
        elif self.bins:
            values = list(map(_bin, values, self._edges))
        texts: list[Any] = list(map(self._text, values))
        return -1 if None in texts else self.index.of_text(SEPARATOR.join(texts))

    @cached_property
    def index(self) -> TextIndex:
        return TextIndex(self.labels)

    def _text(self, value: Any) -> str | None:
        fits = self._narrow and isinstance(value, float) and abs(value) < _FLOAT32_LIMIT
        return scalar_text(np.float32(value) if fits else value)

    def _bracketed(self, value: Any) -> str:
        """`label_text` of lists within lists, such as a board."""
        if not isinstance(value, _SEQUENCES):
            return self._text(value) or ""
        texts = map(self._bracketed, value)
        return "".join(map("[{}]".format, texts)) if _depth(value) > 1 else SEPARATOR.join(texts)

    def _flat(self, value: Any, dtype: Any) -> Iterator[Any]:
        fields = getattr(dtype, "fields", [])
        if isinstance(value, Mapping):
            if not fields or any(field.name not in value for field in fields):
                raise self._misshapen()
            value = [value[field.name] for field in fields]
        if isinstance(value, _SEQUENCES):
            for at, part in enumerate(value):
                yield from self._flat(part, fields[at].dtype if at < len(fields) else None)
        else:
            yield value

    def _misshapen(self) -> DataError:
        shape = f"{len(self.parts)} values" if len(self.parts) > 1 else "one value"
        return DataError(f"A state of this model is {shape}: {', '.join(self.parts)}.")


def _list_depth(dtype: Any) -> int:
    return 1 + _list_depth(dtype.inner) if isinstance(dtype, pl.List | pl.Array) else 0


def _depth(value: Any) -> int:
    return 1 + max(map(_depth, value), default=0) if isinstance(value, _SEQUENCES) else 0


def _is_frame(given: Any) -> bool:
    return isinstance(given, pl.LazyFrame) or hasattr(given, "columns")


def _bin(value: Any, edges: Sequence[float] | None) -> Any:
    """`data.bins.binned` of one value."""
    if edges is None:
        return value
    try:
        number = float(value.replace(",", ".") if isinstance(value, str) else value)
    except (TypeError, ValueError, OverflowError):
        return None
    return None if math.isnan(number) else bisect.bisect_right(edges, number)
