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
        if dtype.inner.is_nested():
            items = label_text(labels.explode(empty_as_null=False, keep_nulls=False))
            sizes = labels.list.len().fill_null(0).to_numpy()
            flat = pl.DataFrame({"row": np.repeat(np.arange(len(labels)), sizes), "item": items})
            texts = flat.group_by("row").agg(
                item=("[" + pl.col("item") + "]").str.join(ignore_nulls=False)
            )
            empty = pl.select(pl.when(labels.is_not_null()).then(pl.lit(""))).to_series()
            return empty.scatter(texts["row"], texts["item"])
        each = _scalar_text(pl.element(), labels.explode().dtype)
        return labels.list.eval(each).list.join(SEPARATOR, ignore_nulls=False)
    return pl.select(_scalar_text(pl.lit(labels), dtype)).to_series()


def _scalar_text(label: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if dtype.is_float():
        return (label + 0.0).fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if dtype == pl.Binary:
        return label.bin.encode("hex")
    return label.dt.to_string() if dtype == pl.Duration else label.cast(pl.String)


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
