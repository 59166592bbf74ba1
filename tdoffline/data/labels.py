"""States and actions of any type as small integer ids, and back.

Ids are given out while a log streams by, from several threads, so they follow no order and may
have gaps. A missing label has the id -1.
"""

import abc
import threading
from collections.abc import Sequence

import numpy as np
import polars as pl

from tdoffline.core.arrays import Ids, Longs
from tdoffline.core.errors import DataError
from tdoffline.core.matching import SEPARATOR, label_text
from tdoffline.data.interner import Interner

_OWN_IDS = 1 << 21


class Labels(abc.ABC):
    """The labels of one role and of its successor, such as `state` and `next_state`."""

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


def labels_for(role: str, dtypes: Sequence[pl.DataType]) -> Labels:
    """The labels for columns of these types. A column of a text file has the type Unknown."""
    typed = [dtype for dtype in dtypes if dtype not in (pl.Unknown, pl.Null)]
    from_text = pl.Unknown in dtypes
    structs = [dtype for dtype in typed if isinstance(dtype, pl.Struct)]
    if structs:
        widths = {len(struct.fields) for struct in structs}
        if len(structs) < len(typed) or from_text or len(widths) > 1:
            raise DataError(f"The {role} and next_{role} columns differ in their number of parts.")
        return _Tuples(role, structs)
    if typed and not from_text:
        common = _common_type(role, typed)
        if (
            common.is_float()
            or common == pl.Boolean
            or (common.is_integer() and common != pl.Int128)
        ):
            return _Numbers(common)
        return _Texts(common)
    return _Texts(None if all(dtype != pl.String for dtype in typed) else pl.String())


def _common_type(role: str, dtypes: list[pl.DataType]) -> pl.DataType:
    dtypes = [pl.String() if d in (pl.Categorical, pl.Enum) else d for d in dtypes]
    try:
        frames = [pl.DataFrame(schema={role: dtype}) for dtype in dict.fromkeys(dtypes)]
        common = pl.concat(frames, how="vertical_relaxed").dtypes[0]
    except pl.exceptions.PolarsError as error:
        kinds = " and ".join(dict.fromkeys(map(str, dtypes)))
        raise DataError(f"The {role} columns mix {kinds}. Give them one type.") from error
    if common == pl.Object:
        raise DataError(f"The {role} column holds Python objects. Use integers or text.")
    return common


def typed_text(text: pl.Series) -> pl.Series:
    """Text as integers if every value round-trips as one, likewise as booleans, else as it is."""
    for dtype in (pl.Int64, pl.UInt64, pl.Int128):
        whole = text.cast(dtype, strict=False)
        if whole.cast(pl.String).equals(text):
            return whole
    return text == "true" if text.is_in(["true", "false"]).all() else text


class _Numbers(Labels):
    """Small whole numbers are their own ids, which costs nothing. Others are interned."""

    def __init__(self, dtype: pl.DataType) -> None:
        self._dtype = dtype
        wide = pl.Float64 if dtype.is_float() else pl.UInt64 if dtype == pl.UInt64 else pl.Int64
        self._wide = wide
        self._own = 0
        self._interner: Interner | None = None
        self._lock = threading.Lock()

    @property
    def size(self) -> int:
        return self._interner.size if self._interner else self._own

    def encode(self, cells: pl.Series) -> Ids:
        cells = cells.fill_nan(None) if cells.dtype.is_float() else cells
        if cells.has_nulls():
            ids = np.full(len(cells), -1, np.int32)
            if cells.count():
                ids[cells.is_not_null().to_numpy()] = self.encode(cells.drop_nulls())
            return ids
        values = cells.to_numpy()
        # Seen as unsigned, negative numbers are large, so one pass checks both ends.
        small = values.dtype.kind in "iu" and values.itemsize >= 4
        least = 0 if small else values.min()
        most = values.view(f"u{values.itemsize}").max() if small else values.max()
        own = least >= 0 and most < _OWN_IDS and not (cells.dtype.is_float() and (values % 1).any())
        with self._lock:
            if own and not self._interner:
                self._own = max(self._own, int(most) + 1)
            else:
                if not self._interner:
                    self._interner = Interner()
                    self._interner.intern(self._keys(pl.int_range(self._own, eager=True)))
                return self._interner.intern(self._keys(cells))
        return values.astype(np.int32, copy=False)

    def _keys(self, cells: pl.Series) -> Longs:
        values = cells.cast(self._wide).to_numpy()
        return (values + 0 if self._dtype.is_float() else values).view(np.int64)  # -0.0 is 0.0.

    def decode(self, ids: Ids) -> pl.Series:
        if not self._interner:
            values = pl.Series(ids)
        else:
            wide = pl.Series(dtype=self._wide).to_numpy().dtype
            values = pl.Series(self._interner.keys[ids].view(wide))
        whole = self._dtype.is_float() and ((values % 1 == 0) & (values.abs() < 2.0**63)).all()
        return values.cast(pl.Int64 if whole else self._dtype)


class _Texts(Labels):
    """Any other label, by way of its text. A `dtype` of None is worked out from the text."""

    def __init__(self, dtype: pl.DataType | None) -> None:
        self._dtype = dtype
        self._categorical = pl.Categorical(pl.Categories.random())
        # Polars forgets the categories' codes once no series has this type.
        self._keeper = pl.Series(dtype=self._categorical)
        self._size = 0
        self._lock = threading.Lock()

    @property
    def size(self) -> int:
        return self._size

    def encode(self, cells: pl.Series) -> Ids:
        text = cells if cells.dtype == pl.String else label_text(cells)
        codes = text.cast(self._categorical).to_physical()
        ids = codes.reinterpret(signed=True).fill_null(-1).to_numpy()
        with self._lock:
            self._size = max(self._size, int(ids.max()) + 1)
        return ids

    def decode(self, ids: Ids) -> pl.Series:
        text = pl.Series(ids, dtype=pl.UInt32).cat.to(self._categorical).cast(pl.String)
        return _restored(text, self._dtype)


def _restored(text: pl.Series, dtype: pl.DataType | None) -> pl.Series:
    if dtype is None:
        return typed_text(text)
    if isinstance(dtype, pl.List | pl.Array):
        parts = text.str.split(SEPARATOR)
        each = pl.element() == "true" if dtype.inner == pl.Boolean else pl.element()
        return parts.list.eval(each).cast(dtype)
    if isinstance(dtype, pl.Datetime):
        return text.str.to_datetime(time_unit=dtype.time_unit, time_zone=dtype.time_zone)
    return text.cast(dtype)


class _Tuples(Labels):
    """Several columns. Each has labels of its own, and their ids are paired up from the left."""

    def __init__(self, role: str, structs: Sequence[pl.Struct]) -> None:
        self._names = [field.name for field in structs[0].fields]
        columns = zip(*(struct.fields for struct in structs), strict=True)
        self._parts = [labels_for(role, [f.dtype for f in fields]) for fields in columns]
        self._pairs = [Interner() for _ in self._parts[1:]]
        self._lock = threading.Lock()

    @property
    def size(self) -> int:
        return self._pairs[-1].size if self._pairs else self._parts[0].size

    def encode(self, cells: pl.Series) -> Ids:
        if cells.dtype == pl.Null:
            return np.full(len(cells), -1, np.int32)
        columns = cells.struct.unnest()
        if set(columns.columns) == set(self._names):
            columns = columns[self._names]
        ids, *others = (p.encode(c) for p, c in zip(self._parts, columns, strict=True))
        missing = np.minimum.reduce([ids, *others]) < 0
        present = ~missing if missing.any() else slice(None)
        paired = ids[present]
        for pairs, other in zip(self._pairs, others, strict=True):
            keys = paired.astype(np.int64) << 32 | other[present]
            with self._lock:
                paired = pairs.intern(keys)
        ids = np.full(len(cells), -1, np.int32)
        ids[present] = paired
        return ids

    def decode(self, ids: Ids) -> pl.Series:
        columns: list[Ids] = []
        for pairs in reversed(self._pairs):
            keys = pairs.keys[ids]
            ids = (keys >> 32).astype(np.int32)
            columns.insert(0, keys.astype(np.int32))
        parts = (part.decode(c) for part, c in zip(self._parts, [ids, *columns], strict=True))
        return pl.DataFrame(dict(zip(self._names, parts, strict=True))).to_struct()
