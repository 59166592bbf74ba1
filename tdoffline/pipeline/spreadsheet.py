"""Writing rows as CSV in which a spreadsheet finds no formula."""

import re
from collections.abc import Iterator

import polars as pl

from tdoffline.core.errors import DataError
from tdoffline.data.output import Output

SEPARATORS = {".csv": ",", ".tsv": "\t"}

_FORMULA = r"^[\s]*[=+\-@][\s\S]"
_NUMBER = r"^\s*[+-](?:[0-9.,]+(?:[eE][+-]?[0-9]+)?%?|inf)\s*$"


def write_text(frames: Iterator[pl.DataFrame], output: Output, separator: str) -> int:
    """Write at least one frame. Returns how many cells were given a leading apostrophe."""
    marked = 0
    with output.writing() as path, path.open("wb") as file:
        for at, frame in enumerate(frames):
            if not at:
                names, marked = _as_text(pl.Series(frame.columns))
                header = pl.DataFrame([names.to_list()], orient="row")
                header.write_csv(file, include_header=False, separator=separator)
            # Without their names, which Polars could take for patterns.
            columns, counts = zip(
                *(_as_text(_flat(c.alias(""), c.name)) for c in frame), strict=True
            )
            numbered = pl.DataFrame({str(number): cells for number, cells in enumerate(columns)})
            numbered.write_csv(file, include_header=False, separator=separator)
            marked += sum(counts)
    return marked


def _flat(cells: pl.Series, name: str) -> pl.Series:
    """CSV has no spelling of its own for lists, structs, bytes and durations."""
    if cells.dtype.is_nested():
        if re.search(r"\bBinary[,)}]", str(cells.dtype)):
            raise DataError(f"CSV cannot hold the bytes within {name!r}. Write Parquet.")
        wrapped = cells.to_frame("v").to_struct().struct.json_encode()
        return wrapped.str.strip_prefix('{"v":').str.strip_suffix("}").set(cells.is_null(), None)
    if cells.dtype == pl.Binary:
        return cells.bin.encode("hex")
    if cells.dtype == pl.Duration:
        return cells.dt.to_string()
    return cells.cast(pl.String) if cells.dtype in (pl.Categorical, pl.Enum) else cells


def _as_text(cells: pl.Series) -> tuple[pl.Series, int]:
    """Put an apostrophe before what a spreadsheet would run, and count those cells."""
    if cells.dtype != pl.String:
        return cells, 0
    suspects = cells.str.contains(_FORMULA).arg_true()
    formulas = suspects.filter(~cells.gather(suspects).str.contains(_NUMBER))
    if formulas.is_empty():
        return cells, 0
    return cells.clone().scatter(formulas, "'" + cells.gather(formulas)), len(formulas)
