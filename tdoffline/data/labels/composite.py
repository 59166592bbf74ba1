"""Labels made of parts, which have labels of their own."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from tdoffline.core.arrays import Ids, Longs, owners
from tdoffline.data.interner import SequenceInterner
from tdoffline.data.labels.base import MOST_LABEL_PARTS, BadLabels, Labels, check_size

# Gives the labels for one part, from its type in each column.
ForPart = Callable[[Sequence[pl.DataType]], Labels]


class _Sequences(Labels):
    def __init__(self) -> None:
        super().__init__()
        self._interner = SequenceInterner()

    @property
    def size(self) -> int:
        return self._interner.size

    def _interned(self, items: Ids, first: Longs) -> Ids:
        with self._lock:
            ids = self._interner.intern(items, first)
            check_size(self.size, 4 * self._interner.held)
        return ids

    @staticmethod
    def _check_parts(parts: int) -> None:
        if parts > MOST_LABEL_PARTS:
            raise BadLabels(
                f"a label of {parts:,} parts, past the limit of {MOST_LABEL_PARTS:,}. A table "
                "needs a few features that recur, not raw images or signals."
            )


class Tuples(_Sequences):
    """Several columns, or the fields of a struct."""

    def __init__(self, structs: Sequence[pl.Struct], for_part: ForPart) -> None:
        super().__init__()
        self._names = [field.name for field in structs[0].fields]
        columns = zip(*map(self._in_order, structs), strict=True)
        self._parts = [for_part([f.dtype for f in fields]) for fields in columns]

    def _in_order(self, struct: pl.Struct) -> list[pl.Field]:
        """Fields go by their names if those agree, and else by their place."""
        named = {field.name: field for field in struct.fields}
        return [named[n] for n in self._names] if set(named) == set(self._names) else struct.fields

    @property
    def categoricals(self) -> list[pl.DataType | None]:
        return [part.categoricals[0] for part in self._parts]

    def texts(self) -> list[pl.Series]:
        return [text for part in self._parts for text in part.texts()]

    def encode(self, cells: pl.Series) -> Ids:
        if not isinstance(cells.dtype, pl.Struct):
            return np.full(len(cells), -1, np.int32)
        self._check_parts(width := len(self._parts))
        columns = cells.struct.unnest()
        items = np.empty((len(cells), width), np.int32)
        for at, field in enumerate(self._in_order(cells.dtype)):
            items[:, at] = self._parts[at].encode(columns[field.name])
        return self._interned(items.ravel(), np.arange(0, items.size + 1, width))

    def decode(self, ids: Ids) -> pl.Series:
        columns = self._interner.sequences(ids)[0].reshape(-1, len(self._parts)).T
        parts = (part.decode(c.copy()) for part, c in zip(self._parts, columns, strict=True))
        return pl.DataFrame(dict(zip(self._names, parts, strict=True))).to_struct()


class Lists(_Sequences):
    """Lists of any length, and arrays."""

    def __init__(self, lists: Sequence[pl.List | pl.Array], for_part: ForPart) -> None:
        super().__init__()
        self._items = for_part([dtype.inner for dtype in lists])  # type: ignore[misc]
        widths = {dtype.size if isinstance(dtype, pl.Array) else None for dtype in lists}
        self._width = widths.pop() if len(widths) == 1 else None

    def encode(self, cells: pl.Series) -> Ids:
        if cells.null_count() == len(cells):
            return np.full(len(cells), -1, np.int32)
        if cells.has_nulls():
            ids = np.full(len(cells), -1, np.int32)
            ids[cells.is_not_null().to_numpy()] = self.encode(cells.drop_nulls())
            return ids
        lengths = (cells.arr.len() if cells.dtype == pl.Array else cells.list.len()).to_numpy()
        self._check_parts(int(lengths.max()))
        first = np.zeros(len(cells) + 1, np.int64)
        np.cumsum(lengths, out=first[1:])
        return self._interned(self._items.encode(cells.explode(empty_as_null=False)), first)

    def decode(self, ids: Ids) -> pl.Series:
        items, first = self._interner.sequences(ids)
        flat = pl.DataFrame({"label": owners(first), "item": self._items.decode(items)})
        lists = flat.group_by("label", maintain_order=True).agg("item")["item"]
        filled = np.diff(first) > 0
        lists = pl.concat([pl.Series([[]], dtype=lists.dtype), lists])
        lists = lists.gather(np.cumsum(filled) * filled)
        return lists if self._width is None else lists.list.to_array(self._width)
