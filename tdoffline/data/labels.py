"""States and actions of any type as small integer ids, and back.

Ids are given out while a log streams by, from several threads, so they follow no order and may
have gaps. A missing label has the id -1.
"""

import abc
import threading
from collections.abc import Sequence

import numpy as np
import polars as pl

from tdoffline.core.arrays import Ids, Longs, owners
from tdoffline.core.errors import DataError
from tdoffline.core.matching import label_text
from tdoffline.data.interner import Interner, SequenceInterner

MOST_LABELS = 20_000_000
MOST_LABEL_BYTES = 10_000
MOST_LABEL_PARTS = 1_000
MOST_BYTES_IN_ALL = 1 << 30

_OWN_IDS = 1 << 21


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


def labels_for(role: str, dtypes: Sequence[pl.DataType]) -> Labels:
    """The labels for columns of these types. A column of a text file has the type Unknown."""
    typed = [dtype for dtype in dtypes if dtype not in (pl.Unknown, pl.Null)]
    from_text = pl.Unknown in dtypes
    if any(dtype.is_nested() for dtype in typed):
        structs = [dtype for dtype in typed if isinstance(dtype, pl.Struct)]
        lists = [dtype for dtype in typed if isinstance(dtype, pl.List | pl.Array)]
        widths = {len(struct.fields) for struct in structs}
        if from_text or len(widths) > 1 or len(typed) not in (len(structs), len(lists)):
            raise DataError(
                f"The {role} and next_{role} columns differ in their number of parts. Name as many "
                f"for each, with --column {role}=A,B --column next_{role}=C,D."
            )
        return _Tuples(role, structs) if structs else _Lists(role, lists)
    if not typed or from_text:
        return _Texts(pl.String() if pl.String in typed else None)
    if all(dtype in (pl.Categorical, pl.Enum) for dtype in typed):
        return _Texts(pl.Categorical())
    common = _common_type(role, typed)
    if common in (pl.Int128, pl.UInt128, pl.Decimal, pl.String, pl.Binary):
        return _Texts(common)
    return _Numbers(common)


def _common_type(role: str, dtypes: list[pl.DataType]) -> pl.DataType:
    dtypes = [pl.String() if d in (pl.Categorical, pl.Enum) else d for d in dtypes]
    if pl.Object in dtypes:
        raise DataError(f"The {role} column holds Python objects. Use integers or text.")
    try:
        frames = [pl.DataFrame(schema={role: dtype}) for dtype in dict.fromkeys(dtypes)]
        return pl.concat(frames, how="vertical_relaxed").dtypes[0]
    except pl.exceptions.PolarsError as error:
        kinds = " and ".join(dict.fromkeys(map(str, dtypes)))
        raise DataError(f"The {role} columns mix {kinds}. Give them one type.") from error


def typed_text(text: pl.Series) -> pl.Series:
    """Text as integers if every value round-trips as one, likewise as booleans, else as it is."""
    for dtype in (pl.Int64, pl.UInt64, pl.Int128):
        whole = text.cast(dtype, strict=False)
        if whole.cast(pl.String).equals(text):
            return whole
    return text == "true" if text.is_in(["true", "false"]).all() else text


def _check_size(labels: int, in_bytes: int = 0) -> None:
    if labels > MOST_LABELS or in_bytes > MOST_BYTES_IN_ALL:
        past = f"{MOST_LABELS:,}" if labels > MOST_LABELS else f"{MOST_BYTES_IN_ALL >> 20:,} MiB of"
        raise BadLabels(
            f"more than {past} distinct labels, too many for a table. If this is a row id, name "
            "another column with --column. If it is a measurement, cut it with --bins COLUMN=N."
        )


class _Numbers(Labels):
    """Numbers, booleans and times. Small whole ones are their own ids, which costs nothing."""

    def __init__(self, dtype: pl.DataType) -> None:
        super().__init__()
        self._dtype = dtype
        wide = pl.Float64 if dtype.is_float() else pl.UInt64 if dtype == pl.UInt64 else pl.Int64
        self._wide = wide
        self._own = 0
        self._interner: Interner | None = None

    @property
    def size(self) -> int:
        return self._interner.size if self._interner else self._own

    def encode(self, cells: pl.Series) -> Ids:
        cells = cells.fill_nan(None) if cells.dtype.is_float() else cells
        if cells.null_count() == len(cells):
            return np.full(len(cells), -1, np.int32)
        if self._dtype.is_temporal():
            cells = cells.cast(self._dtype).to_physical()
        if not cells.has_nulls():
            return self._ids(cells)
        any_label = cells.gather([cells.is_null().arg_min() or 0]).item()
        ids = self._ids(cells.fill_null(any_label))
        return ids | -cells.is_null().to_numpy().view(np.int8)

    def _ids(self, cells: pl.Series) -> Ids:
        values = cells.to_numpy()
        # Seen as unsigned, negative numbers are large, so one pass checks both ends.
        small = values.dtype.kind in "iu" and values.itemsize >= 4
        least = 0 if small else values.min()
        most = values.view(f"u{values.itemsize}").max() if small else values.max()
        if least >= 0 and int(min(most.item(), _OWN_IDS)) < _OWN_IDS and not self._interner:
            ids = values.astype(np.int32, copy=False)
            whole = not cells.dtype.is_float() or (ids == values).all()
            with self._lock:
                if whole and not self._interner:
                    self._own = max(self._own, int(most) + 1)
                    return ids
        keys = self._keys(cells)
        with self._lock:
            if not self._interner:
                interner = Interner()
                interner.intern(self._keys(pl.int_range(self._own, eager=True)))
                self._interner = interner
            ids = self._interner.intern(keys)
            _check_size(self._interner.size - self._own)
        return ids

    def _keys(self, cells: pl.Series) -> Longs:
        values = cells.cast(self._wide).to_numpy()
        if not self._dtype.is_float():
            return values.view(np.int64)
        if cells.dtype.is_integer() and (np.abs(values) >= 2.0**53).any():
            raise BadLabels(
                "ids above 2^53, which another column holds as floats and so has rounded. Save "
                "them all as integers. In pandas, use the type Int64 for a column with gaps."
            )
        return np.asarray(values + 0.0).view(np.int64)  # -0.0 is 0.0.

    def decode(self, ids: Ids) -> pl.Series:
        if not self._interner:
            values = pl.Series(ids)
        else:
            wide = pl.Series(dtype=self._wide).to_numpy().dtype
            values = pl.Series(self._interner.keys[ids].view(wide))
        whole = self._dtype.is_float() and ((values % 1 == 0) & (values.abs() < 2.0**63)).all()
        return values.cast(self._wide).cast(pl.Int64 if whole else self._dtype)


class _Texts(Labels):
    """Any other single value, by way of its text. A `dtype` of None is worked out from the text."""

    def __init__(self, dtype: pl.DataType | None) -> None:
        super().__init__()
        self._dtype = dtype
        self._categorical = pl.Categorical(pl.Categories.random())
        # Polars forgets the categories' codes once no series has this type.
        self._keeper = pl.Series(dtype=self._categorical)
        self._size = self._bytes = 0

    @property
    def size(self) -> int:
        return self._size

    @property
    def categoricals(self) -> list[pl.DataType | None]:
        return [None if self._dtype == pl.Binary else self._categorical]

    def encode(self, cells: pl.Series) -> Ids:
        if self._dtype == pl.Binary:
            cells = cells.cast(pl.Binary).bin.encode("hex")
        if cells.dtype != self._categorical:
            text = cells if cells.dtype == pl.String else label_text(cells)
            cells = text.cast(self._categorical)
        ids = cells.to_physical().reinterpret(signed=True).fill_null(-1).to_numpy()
        size = int(ids.max(initial=-1)) + 1
        with self._lock:
            if size > self._size:
                self._check(np.arange(self._size, size, dtype=np.int32))
                self._size = size
        return ids

    def _check(self, new: Ids) -> None:
        lengths = self._text(new).str.len_bytes().to_numpy() >> (self._dtype == pl.Binary)
        if lengths.max() > MOST_LABEL_BYTES:
            raise BadLabels(
                f"a label of {lengths.max():,} bytes, past the limit of {MOST_LABEL_BYTES:,}. "
                "Replace long texts with short names."
            )
        self._bytes += int(lengths.sum())
        _check_size(self._size + len(new), self._bytes)

    def _text(self, ids: Ids) -> pl.Series:
        return pl.Series(ids, dtype=pl.UInt32).cat.to(self._categorical).cast(pl.String)

    def decode(self, ids: Ids) -> pl.Series:
        text = self._text(ids)
        if self._dtype is None:
            return typed_text(text)
        return text.str.decode("hex") if self._dtype == pl.Binary else text.cast(self._dtype)


class _Sequences(Labels):
    """Labels made of parts, which have labels of their own."""

    def __init__(self) -> None:
        super().__init__()
        self._interner = SequenceInterner()

    @property
    def size(self) -> int:
        return self._interner.size

    def _interned(self, items: Ids, first: Longs) -> Ids:
        with self._lock:
            ids = self._interner.intern(items, first)
            _check_size(self.size, 4 * self._interner.held)
        return ids

    @staticmethod
    def _check_parts(parts: int) -> None:
        if parts > MOST_LABEL_PARTS:
            raise BadLabels(
                f"a label of {parts:,} parts, past the limit of {MOST_LABEL_PARTS:,}. A table "
                "needs a few features that recur, not raw images or signals."
            )


class _Tuples(_Sequences):
    """Several columns, or the fields of a struct."""

    def __init__(self, role: str, structs: Sequence[pl.Struct]) -> None:
        super().__init__()
        self._names = [field.name for field in structs[0].fields]
        columns = zip(*map(self._in_order, structs), strict=True)
        self._parts = [labels_for(role, [f.dtype for f in fields]) for fields in columns]

    def _in_order(self, struct: pl.Struct) -> list[pl.Field]:
        """Fields go by their names if those agree, and else by their place."""
        named = {field.name: field for field in struct.fields}
        return [named[n] for n in self._names] if set(named) == set(self._names) else struct.fields

    @property
    def categoricals(self) -> list[pl.DataType | None]:
        return [part.categoricals[0] for part in self._parts]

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


class _Lists(_Sequences):
    """Lists of any length, and arrays."""

    def __init__(self, role: str, lists: Sequence[pl.List | pl.Array]) -> None:
        super().__init__()
        self._items = labels_for(role, [dtype.inner for dtype in lists])  # type: ignore[misc]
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
