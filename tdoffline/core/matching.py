"""Finding the labels of one table among those of another, although their types may differ."""

import re
from functools import cached_property

import numpy as np
import polars as pl

from tdoffline.core.arrays import Ids

SEPARATOR = "\x1f"

# How pandas, a spreadsheet and numpy.savetxt write a whole number or a boolean.
_WHOLE = r"(-?(?:0|[1-9][0-9]*))[.,]0+"
_SCIENTIFIC = r"-?[0-9]\.[0-9]{18}e\+[01][0-9]"
_BOOLEAN = "True|False|TRUE|FALSE"
_ANY_SPELLING = f"(?:^|{SEPARATOR})(?:{_WHOLE}|{_SCIENTIFIC}|{_BOOLEAN})(?:$|{SEPARATOR})"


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


def plain(text: str) -> str:
    """A label's text with 7.0 written as 7, and True as true."""
    return SEPARATOR.join(map(_plain_part, text.split(SEPARATOR)))


def _plain_part(text: str) -> str:
    if whole := re.fullmatch(_WHOLE, text):
        return whole[1]
    if re.fullmatch(_SCIENTIFIC, text) and float(text).is_integer():
        return str(int(float(text)))
    return text.lower() if re.fullmatch(_BOOLEAN, text) else text


def _all_plain(texts: pl.Series) -> pl.Series:
    distinct = texts.unique()
    spelled = distinct.filter(distinct.str.contains(_ANY_SPELLING)).to_list()
    return texts.replace(spelled, list(map(plain, spelled))) if spelled else texts


class TextIndex:
    """Finds cells among `labels` by their text: as it is written, or else in `plain` spelling."""

    def __init__(self, labels: pl.Series) -> None:
        self._texts = label_text(labels)
        self._as_written = _Places(self._texts)

    def of_column(self, cells: pl.Series) -> Ids:
        """The position of each cell, or -1."""
        texts = label_text(cells)
        found = self._as_written.of(texts)
        if len(missed := np.flatnonzero(found < 0)):
            found[missed] = self._respelled.of(_all_plain(texts.gather(missed)))
        return found

    def of_text(self, text: str) -> int:
        """The position of one `label_text`, without the overhead of Polars."""
        found = self._as_written.by_text.get(text)
        return self._respelled.by_text.get(plain(text), -1) if found is None else found

    @cached_property
    def _respelled(self) -> "_Places":
        texts = _all_plain(self._texts)
        return self._as_written if texts is self._texts else _Places(texts)


class _Places:
    """Where each text first stands. An Enum is a hash table that Polars builds only once."""

    def __init__(self, texts: pl.Series) -> None:
        first = (texts.is_first_distinct() & texts.is_not_null()).arg_true()
        self._enum = pl.Enum(texts.gather(first))
        self._places = np.append(first.to_numpy().astype(np.int32), np.int32(-1))

    def of(self, texts: pl.Series) -> Ids:
        codes = texts.cast(self._enum, strict=False).to_physical()
        return self._places.take(codes.cast(pl.Int32).fill_null(-1).to_numpy())

    @cached_property
    def by_text(self) -> dict[str, int]:
        return dict(zip(self._enum.categories.to_list(), self._places[:-1].tolist(), strict=True))


def parts_in_order(given: pl.Struct, known: pl.DataType) -> list[str]:
    """The parts of a state or action go by their names if those agree, and else by their place."""
    names = list(given.to_schema())
    wanted = list(known.to_schema()) if isinstance(known, pl.Struct) else names
    return wanted if set(wanted) == set(names) else names


def positions(wanted: pl.Series, labels: pl.Series) -> Ids:
    """Where each of `wanted` stands among the distinct `labels`, or -1."""
    if isinstance(wanted.dtype, pl.Struct):
        wanted = wanted.struct.unnest()[parts_in_order(wanted.dtype, labels.dtype)].to_struct()
    if not (wanted.dtype.is_integer() and labels.dtype.is_integer()):
        return TextIndex(labels).of_column(wanted)
    known = labels.to_frame("label").with_row_index()
    cells = wanted.cast(labels.dtype, strict=False).to_frame("label")
    found = cells.join(known, on="label", how="left", maintain_order="left")
    return np.asarray(found["index"].cast(pl.Int32).fill_null(-1).to_numpy())
