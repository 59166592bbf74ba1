"""Labels that are one value each."""

import numpy as np
import polars as pl

from tdoffline.core.arrays import Ids, Longs
from tdoffline.core.matching import label_text
from tdoffline.data.interner import Interner
from tdoffline.data.labels.base import MOST_LABEL_BYTES, BadLabels, Labels, check_size

_OWN_IDS = 1 << 21


class Numbers(Labels):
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
            check_size(self._interner.size - self._own)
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


class Texts(Labels):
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

    def texts(self) -> list[pl.Series]:
        return [self._text(np.arange(self._size, dtype=np.int32))]

    def encode(self, cells: pl.Series) -> Ids:
        if self._dtype == pl.Binary:
            cells = cells.cast(pl.Binary).bin.encode("hex")
        if cells.dtype != self._categorical:
            text = cells if cells.dtype == pl.String else label_text(cells)
            cells = text.cast(self._categorical)
        codes = cells.to_physical()
        ids = (codes.fill_null(2**32 - 1) if codes.has_nulls() else codes).to_numpy().view(np.int32)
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
        check_size(self._size + len(new), self._bytes)

    def _text(self, ids: Ids) -> pl.Series:
        return pl.Series(ids, dtype=pl.UInt32).cat.to(self._categorical).cast(pl.String)

    def decode(self, ids: Ids) -> pl.Series:
        text = self._text(ids)
        if self._dtype is None:
            return typed_text(text)
        return text.str.decode("hex") if self._dtype == pl.Binary else text.cast(self._dtype)


def typed_text(text: pl.Series) -> pl.Series:
    """Text as integers if every value round-trips as one, likewise as booleans, else as it is."""
    for dtype in (pl.Int64, pl.UInt64, pl.Int128):
        whole = text.cast(dtype, strict=False)
        if whole.cast(pl.String).equals(text):
            return whole
    return text == "true" if text.is_in(["true", "false"]).all() else text
