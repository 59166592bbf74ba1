"""Finding the labels of one table among those of another, although their types may differ."""

import numpy as np
import polars as pl

from tdoffline.core.arrays import Ids

SEPARATOR = "\x1f"


def label_text(labels: pl.Series) -> pl.Series:
    """One text per label, the same for 7, 7.0 and the 7 of a CSV file."""
    dtype = labels.dtype
    if isinstance(dtype, pl.Struct):
        parts = [label_text(part) for part in labels.struct.unnest()]
        return pl.select(pl.concat_str(parts, separator=SEPARATOR)).to_series()
    if isinstance(dtype, pl.Array):
        return label_text(labels.arr.to_list())
    if isinstance(dtype, pl.List):
        each = _scalar_text(pl.element(), labels.explode().dtype)
        return labels.list.eval(each).list.join(SEPARATOR, ignore_nulls=False)
    return pl.select(_scalar_text(pl.lit(labels), dtype)).to_series()


def _scalar_text(label: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if dtype.is_float():
        return (label + 0.0).fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return label.cast(pl.String)


def positions(wanted: pl.Series, labels: pl.Series) -> Ids:
    """Where each of `wanted` stands among the distinct `labels`, or -1."""
    if wanted.dtype.is_integer() and labels.dtype.is_integer():
        if wanted.dtype != labels.dtype:
            wanted = wanted.cast(labels.dtype, strict=False)
    else:
        wanted, labels = label_text(wanted), label_text(labels)
    known = labels.to_frame("label").with_row_index()
    found = wanted.to_frame("label").join(known, on="label", how="left", maintain_order="left")
    return np.asarray(found["index"].cast(pl.Int32).fill_null(-1).to_numpy())
