"""Cutting continuous columns into numbered bins.

Edges are kept per element: `speed` for a column, `obs[2]` within a list, `obs.x` within a struct.
Bin 0 lies below the first edge, and a value on an edge goes to the bin above it.
"""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from tdoffline.core.errors import DataError
from tdoffline.data.columns import find_roles, name_key

Edges = Mapping[str, Sequence[float]]

_IN_BRACKETS = r"[^\s,;\[\]()]+"


def state_labels(frame: pl.DataFrame, columns: Mapping[str, list[str]], bins: Edges) -> pl.Series:
    """Each row's state as a model labels it, given that model's `columns` and `bins`.

    Find the result among the model's states with `core.matching.positions`. A value that cannot be
    binned gives a label that matches none.
    """
    names = columns.get("state", ["state"])
    present = {name_key(name) for name in frame.columns}
    chosen = {"state": names} if all(name_key(name) in present for name in names) else {}
    found = find_roles("The table", frame.columns, chosen, ["state"]).get("state", [])
    if not found:
        wanted = ", ".join(map(repr, names))
        raise DataError(f"The table has no state column. The model takes its state from {wanted}.")
    if len(found) != len(names):  # One column holds the whole label, as in the model's own table.
        return frame[found[0]].alias("state")
    parts = [binned(frame[column], name, bins) for column, name in zip(found, names, strict=True)]
    return joined(parts).alias("state")


def joined(parts: Sequence[pl.Series]) -> pl.Series:
    """One column as it is, or several as a struct."""
    return parts[0] if len(parts) == 1 else pl.DataFrame(parts).to_struct()


def binned(cells: pl.Series, name: str, bins: Edges) -> pl.Series:
    """`cells` with every element that has edges replaced by its bin, or by null if no number."""
    if name in bins:
        values = as_numbers(cells).to_numpy()
        found = np.searchsorted(np.asarray(bins[name], np.float64), values, side="right")
        return pl.Series(cells.name, found).scatter(np.flatnonzero(np.isnan(values)), None)
    if isinstance(cells.dtype, pl.Struct):
        fields = [binned(field, f"{name}.{field.name}", bins) for field in cells.struct.unnest()]
        return pl.DataFrame(fields).to_struct(cells.name)
    places = [int(at[1]) for key in bins if (at := re.match(rf"{re.escape(name)}\[(\d+)]", key))]
    if not places:
        return cells
    items = _items(cells, max(places) + 1)
    parts = [binned(item, f"{name}[{at}]", bins) for at, item in enumerate(items)]
    # Elements that are not cut must fit in too, and an empty column has to give the same type.
    leaf = next(elements(items[0].clear(), name))[1].dtype
    dtype = pl.Int64 if leaf.is_integer() else pl.Float64 if leaf.is_numeric() else pl.String
    return pl.select(pl.concat_list(parts).cast(pl.List(dtype))).to_series().alias(cells.name)


def elements(cells: pl.Series, name: str) -> Iterator[tuple[str, pl.Series]]:
    """The single values that make up a column, each under the name that its edges would have."""
    if isinstance(cells.dtype, pl.Struct):
        for field in cells.struct.unnest():
            yield from elements(field, f"{name}.{field.name}")
    elif isinstance(cells.dtype, pl.List | pl.Array) or _in_brackets(cells):
        for at, item in enumerate(_items(cells, 1)):
            yield from elements(item, f"{name}[{at}]")
    else:
        yield name, cells


def as_numbers(cells: pl.Series) -> pl.Series:
    """Floats, with null for whatever is not a number."""
    if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
        return cells.cast(pl.Float64)
    if cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return pl.repeat(None, len(cells), dtype=pl.Float64, eager=True)
    text = cells.cast(pl.String)
    values = text.cast(pl.Float64, strict=False)
    if values.null_count() > text.null_count():
        text = text.str.strip_chars().str.replace(",", ".", literal=True)
        values = text.cast(pl.Float64, strict=False)
    return values


def _in_brackets(cells: pl.Series) -> bool:
    """Whether this is text such as [0.1 0.2], which is how an array ends up in a CSV file."""
    return cells.dtype == pl.String and cells.drop_nulls().head(1).str.contains(r"^[\[(]").any()


def _items(cells: pl.Series, least: int) -> list[pl.Series]:
    """The first items of all lists, then the second items, and so on, `least` times or more."""
    if isinstance(cells.dtype, pl.Array):
        cells = cells.arr.to_list()
    elif not isinstance(cells.dtype, pl.List):
        words = (
            cells.cast(pl.String).str.replace_all(r"np\.\w+\(", "").str.extract_all(_IN_BRACKETS)
        )
        cells = words.cast(pl.List(pl.Float64), strict=False)
    width = max(least, int(cells.list.len().fill_null(0).to_numpy().max(initial=0)))
    return [cells.list.get(at, null_on_oob=True) for at in range(width)]
