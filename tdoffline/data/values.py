"""Numbers, flags and times from a column, whatever its type. A bad cell is refused by name."""

import dataclasses
import re

import numpy as np
import polars as pl

from tdoffline.core.arrays import Flags, Floats
from tdoffline.data import times
from tdoffline.data.table import Batch

_LARGEST = 1e100
_COULD_GROUP = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_DIVISOR = r"/\s*([1-9][0-9]*)\s*$"
_GROUPED = {
    ",": r"^[+-]?[1-9]\d{0,2}((,\d{3})+\.\d+|(,\d{3}){2,})$",
    r"\.": r"^[+-]?[1-9]\d{0,2}((\.\d{3})+,\d+|(\.\d{3}){2,})$",
    r"[\s']": r"^[+-]?[1-9]\d{0,2}([\s']\d{3})+([.,]\d+)?$",
}
FLAG_WORDS = {
    **dict.fromkeys(["true", "t", "yes", "y", "1"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0"], False),
}


def filled(batch: Batch, column: str) -> pl.Series:
    """The column, which must have a value in every row."""
    cells = batch.frame[column]
    if cells.has_nulls():
        empty = cells.is_null().to_numpy()
        batch.refuse(empty, column, "the value is missing. Fill it in or remove the row.")
    return cells


def numbers(batch: Batch, column: str) -> Floats:
    """The column as finite numbers."""
    cells = filled(batch, column)
    if _is_words(cells):
        cells = _parsed(batch, column)
    elif not (cells.dtype.is_numeric() or cells.dtype == pl.Boolean):
        batch.refuse(np.array([True]), column, f"{{value}} is a {cells.dtype}, not a number.")
    values = (cells if cells.dtype == pl.Float64 else cells.cast(pl.Float64)).to_numpy()
    with np.errstate(all="ignore"):
        # One fast pass: any NaN, infinity or absurd number spoils the sum of squares.
        if not np.einsum("i,i", values, values) <= _LARGEST**2:
            bad = ~(np.abs(values) <= _LARGEST)
            if bad.any():
                problem = "{value} is not a finite number below 1e100. Correct or remove the row."
                batch.refuse(bad, column, problem)
    return values


def _parsed(batch: Batch, column: str) -> pl.Series:
    text = batch.frame[column].cast(pl.String)
    parsed = text.cast(pl.Float64, strict=False)
    if not (parsed.has_nulls() or _points_may_group(batch, text)):
        return parsed
    if batch.table.separator == ";" and not text.str.contains(".", literal=True).any():
        parsed = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        if not parsed.has_nulls():
            return parsed
    return _parsed_with_care(batch, column, text)


def _parsed_with_care(batch: Batch, column: str, text: pl.Series) -> pl.Series:
    text = text.str.strip_chars().str.replace("\u2212", "-", literal=True)
    commas = text.str.contains(",", literal=True)
    could_group = text.str.contains(_COULD_GROUP)
    decimal_comma = batch.table.separator == ";" or (
        (text.str.contains(r"^[^,]*,\d*$") & ~could_group).any()
    )
    unclear = could_group & (~commas if decimal_comma else commas)
    if unclear.any():
        problem = "the mark in {value} could be decimal or group thousands. Save it ungrouped."
        batch.refuse(unclear.to_numpy(), column, problem)
    parsed = _ungrouped(text).str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    if parsed.has_nulls():
        problem = "{value} is not a number. Write it as -1234.5 is written."
        batch.refuse(parsed.is_null().to_numpy(), column, problem)
    return parsed


def _points_may_group(batch: Batch, text: pl.Series) -> bool:
    """Where semicolons separate, 1.200 may be 1200 unless another cell has a decimal point."""
    if batch.table.separator != ";":
        return False
    pointed = text.filter(text.str.contains(".", literal=True))
    return bool(len(pointed)) and pointed.str.contains(_COULD_GROUP).all()


def _ungrouped(text: pl.Series) -> pl.Series:
    """Without the marks that can only be grouping thousands."""
    for mark, grouped in _GROUPED.items():
        if (found := text.str.contains(grouped)).any():
            text = text.str.replace_all(mark, "").zip_with(found, text)
    return text


def probabilities(batch: Batch, column: str, *, typed: bool = True) -> Floats:
    """The column as numbers from 0 to 1. In a `typed` table, these may be written 1/3 or 25%."""
    values = _shares(batch, column) if typed else numbers(batch, column)
    if values.min() < 0:
        problem = "{value} is negative. If these are log-probabilities, take their exp() first."
        batch.refuse(values < 0, column, problem)
    if values.max() > 1 + 1e-6:
        batch.refuse(values > 1 + 1e-6, column, "{value} is not a probability: it is above 1.")
    return values


def _shares(batch: Batch, column: str) -> Floats:
    cells = batch.frame[column]
    if cells.dtype != pl.String:
        return numbers(batch, column)
    text = cells.str.replace(r"%\s*$", "/100")
    above = text.str.replace(_DIVISOR, "")
    below = text.str.extract(_DIVISOR).cast(pl.Float64).fill_null(1).to_numpy()
    return np.asarray(numbers(dataclasses.replace(batch, frame=above.to_frame()), column) / below)


def flags(batch: Batch, column: str) -> Flags:
    """The column as booleans, from booleans, 0 and 1, or words."""
    cells = filled(batch, column)
    if cells.dtype == pl.Boolean:
        return _unpacked(cells)
    if cells.dtype.is_numeric():
        yes, no = cells == 1, cells == 0
    elif _is_words(cells):
        text = cells.cast(pl.String)
        yes, no = text == "true", text == "false"
        if not (yes | no).all():
            meaning = {word: _meaning(word) for word in text.unique().head(99)}
            yes, no = (text.is_in([w for w in meaning if meaning[w] is m]) for m in (True, False))
    else:
        yes = no = pl.Series([False])
    if not (yes | no).all():
        problem = "{value} is not a flag. Use true and false, yes and no, or 1 and 0."
        batch.refuse((~(yes | no)).to_numpy(), column, problem)
    return _unpacked(yes)


def _unpacked(bits: pl.Series) -> Flags:
    """Most flags are rare, and setting those few is much faster than converting every bit."""
    count = int(bits.sum())
    if count > len(bits) // 16:
        return bits.to_numpy()
    flags = np.zeros(len(bits), np.bool_)
    if count:
        flags[bits.arg_true().to_numpy()] = True
    return flags


def _meaning(word: str) -> bool | None:
    return FLAG_WORDS.get(re.sub(r"(?<=\d)[.,]0+(e\+00)?$", "", word.strip().lower()))


def moments(batch: Batch, column: str) -> Floats:
    """A step or time column as numbers that order its rows."""
    cells = filled(batch, column)
    if _is_words(cells) and cells.head(1).cast(pl.String).str.contains(times.LOOKS_LIKE).any():
        return _times(batch, column).to_numpy()
    if not cells.dtype.is_temporal():
        return numbers(batch, column)
    if cells.dtype in (pl.Date, pl.Datetime):
        cells = cells.dt.epoch("us")
    return cells.to_physical().cast(pl.Float64).to_numpy()


def _times(batch: Batch, column: str) -> pl.Series:
    text = batch.frame[column].cast(pl.String)
    if text.str.contains(r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?Z?$").all():
        plain = text.str.strip_suffix("Z").str.replace("T", " ", literal=True)
        parsed = plain.str.to_datetime("%F %T%.f", time_unit="us", strict=False, cache=False)
        if not parsed.has_nulls():
            return parsed.to_physical().cast(pl.Float64)
    parts = times.fields(text)
    remedy = "Write it year first: 2024-02-01 13:30:00."
    if (bad := times.unreadable(parts)).any():
        batch.refuse(bad.to_numpy(), column, f"cannot tell what time {{value}} is. {remedy}")
    orders = batch.table.date_orders(column)
    if not orders:
        problem = "the dates from {value} on are not all in one order of day, month and year."
        batch.refuse(np.array([True]), column, f"{problem} {remedy}")
    first, *others = (times.microseconds(parts, order) for order in orders)
    if others and (unclear := first != others[0]).any():
        problem = "nothing in the column tells which is the day and which the month in {value}."
        batch.refuse(unclear.to_numpy(), column, f"{problem} {remedy}")
    return first


def _is_words(cells: pl.Series) -> bool:
    return cells.dtype in (pl.String, pl.Categorical, pl.Enum)
