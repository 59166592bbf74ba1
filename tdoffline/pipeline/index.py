"""Finding labels among a model's states, a column at a time or one at a time.

Both ways agree with `core.matching.positions`. That builds a hash table on every call, whereas
a stream or a server asks again and again, so these are built once.
"""

import math
from collections.abc import Callable, Mapping

import numpy as np
import polars as pl

from tdoffline.core.arrays import Array, Longs
from tdoffline.core.errors import DataError
from tdoffline.core.matching import TextIndex, label_text, parts_in_order

# The position of each cell among some distinct labels, or -1.
Finder = Callable[[pl.Series], Array]

_SMALL_TABLE = 1 << 20


def finder(labels: pl.Series, dtype: pl.DataType) -> Finder:
    """How to find cells of type `dtype` among the distinct `labels`."""
    known = labels.dtype
    if (
        known.is_integer()
        and dtype.is_integer()
        and labels.cast(pl.Int64, strict=False).count() == len(labels)
    ):
        return _integers(labels.cast(pl.Int64).to_numpy())
    if isinstance(known, pl.Struct) and isinstance(dtype, pl.Struct):
        given = pl.Schema(dtype.to_schema())
        if len(given) == len(known.fields):
            return _tuples(labels, {name: given[name] for name in parts_in_order(dtype, known)})
    return TextIndex(labels).of_column


def scalar_text(label: object) -> str | None:
    """`label_text` of one value, without Polars for all that JSON commonly holds."""
    if isinstance(label, np.generic):
        # A narrow float has fewer digits than the Python float of the same value.
        label = float(str(label)) if isinstance(label, np.floating) else label.item()
    if isinstance(label, bool):
        return "true" if label else "false"
    if isinstance(label, int | str):
        return str(label)
    if label is None or (isinstance(label, float) and math.isnan(label)):
        return None
    if isinstance(label, float) and "e" not in (text := repr(float(label) + 0.0)):
        return text.removesuffix(".0")
    if isinstance(label, Mapping) or (column := pl.Series([label])).dtype == pl.Object:
        raise DataError(f"A state cannot be of type {type(label).__name__}. Give it as logged.")
    spelled: str | None = label_text(column)[0]
    return spelled


def _integers(labels: Longs) -> Finder:
    search = _search(labels)

    def find(cells: pl.Series) -> Array:
        cells = cells.cast(pl.Int64, strict=False)
        if not cells.has_nulls():
            return search(cells.to_numpy())
        return np.where(cells.is_null().to_numpy(), -1, search(cells.fill_null(0).to_numpy()))

    return find


def _search(keys: Longs) -> Callable[[Longs], Array]:
    """A direct table if the keys lie close together, else bisection."""
    below, above = int(keys.min()) - 1, int(keys.max()) + 1
    if above - below < max(_SMALL_TABLE, 8 * len(keys)) and max(-below, above) < 2**62:
        table = np.full(above - below + 1, -1, np.int32)
        table[keys - below] = np.arange(len(keys))
        return lambda wanted: table.take(wanted - below, mode="clip")
    order = np.argsort(keys)
    ordered = keys[order]

    def bisect(wanted: Longs) -> Array:
        at = np.searchsorted(ordered[:-1], wanted)
        return np.where(ordered[at] == wanted, order[at], -1)

    return bisect


def _tuples(labels: pl.Series, dtypes: dict[str, pl.DataType]) -> Finder:
    """Each part is found by itself, and the positions are paired up from the left."""
    steps: list[tuple[str, Finder, int, Callable[[Longs], Array]]] = []
    prefix = np.zeros(len(labels), np.int64)
    for (name, dtype), part in zip(dtypes.items(), labels.struct.unnest(), strict=True):
        distinct = part.unique()
        radix = len(distinct) + 1  # The spare digit keeps a part that is not found from matching.
        keys = prefix * radix + finder(distinct, part.dtype)(part)
        is_last = len(steps) + 1 == len(dtypes)
        keys, prefix = (keys, prefix) if is_last else np.unique(keys, return_inverse=True)
        steps.append((name, finder(distinct, dtype), radix, _search(keys)))

    def find(cells: pl.Series) -> Array:
        found: Array = np.zeros(len(cells), np.int64)
        for name, find_part, radix, search in steps:
            found = search(found * np.int64(radix) + find_part(cells.struct.field(name)))
        return found

    return find
