"""Labels that a writer spelled in its own way: 3.0 for the whole number 3, and True for true.

pandas writes 3.0 as soon as a column has a gap, so `state` and `next_state` would never meet. A
spelling is undone only if every label of its kind, in every file, is a whole number (or a boolean),
and no two labels of one column would become the same. Otherwise all of them stay as they are.
"""

import dataclasses
import functools
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal

import polars as pl

from tdoffline.core.matching import label_text
from tdoffline.data.columns import Known, name_key
from tdoffline.data.table import Table, reading

_WHOLE = re.compile(r"(-?(?:0|[1-9]\d*))(?:[.,]0+)?")
_SCIENTIFIC = re.compile(r"-?\d\.\d{18}e\+[01]\d")  # As numpy.savetxt writes.
_DECIMAL = r"^-?(0|[1-9][0-9]{0,14})(\.[0-9]{1,15}|(\.[0-9]+)?e[+-][0-9]{2})$"
_GAPS = ("", "NA", "NaN", "nan", "None", "NULL", "null")

_Column = tuple[int, str]


def respelled(tables: Sequence[Table], known: Known) -> list[Table]:
    """`tables`, with the label columns of those that are text in their plain spelling."""
    result = list(tables)
    if not any(table.is_text for table in tables):
        return result
    kinds: dict[str, list[_Column]] = {}
    for number, table in enumerate(tables):
        for column in table.sample if table.is_text else table.schema:
            if kind := known.get(name_key(column)):
                kinds.setdefault(kind, []).append((number, column))
    for columns in kinds.values():
        for (number, column), changes in _changes(tables, columns).items():
            plain = pl.col(column).replace(changes)
            if all(old == f"{new}.0" for old, new in changes.items()):
                plain = pl.col(column).str.strip_suffix(".0")
            frame = result[number].frame.with_columns(plain)
            result[number] = dataclasses.replace(result[number], frame=frame)
    return result


def _changes(tables: Sequence[Table], columns: list[_Column]) -> dict[_Column, dict[str, str]]:
    """The first rows rule out nearly every log, which is then not read for this."""
    texts = [(number, column) for number, column in columns if tables[number].is_text]
    typed = (tables[number].schema[column] for number, column in set(columns) - set(texts))
    sample = {cell for number, column in texts for cell in tables[number].sample[column]}
    if not _plain(sample) or any(dtype in (pl.String, pl.Categorical, pl.Enum) for dtype in typed):
        return {}
    changes = {}
    for number, column in texts:
        with reading(tables[number].name, tables[number].diagnose):
            distinct = tables[number].frame.select(pl.col(column).drop_nulls().unique())
            cells = distinct.collect(engine="streaming").to_series().to_list()
        plain = _plain(cells)
        if plain is None or len({plain.get(cell, cell) for cell in cells}) < len(cells):
            return {}
        if plain:
            changes[number, column] = plain
    return changes


def _plain(cells: Iterable[str]) -> dict[str, str] | None:
    """The cells that have a plainer spelling, or None if some are other labels."""
    filled = [cell for cell in cells if cell.strip() not in _GAPS]
    for respell in (_whole, _boolean):
        plain = {cell: respell(cell) for cell in filled}
        if all(plain.values()):
            return {cell: new for cell, new in plain.items() if new != cell}
    return None


@functools.lru_cache(maxsize=1 << 12)
def _whole(cell: str) -> str:
    if _SCIENTIFIC.fullmatch(cell) and Decimal(cell) % 1 == 0:
        return str(int(Decimal(cell)))
    return match[1] if (match := _WHOLE.fullmatch(cell)) else ""


def _boolean(cell: str) -> str:
    return cell.lower() if cell.lower() in ("true", "false") else ""


def lookalikes(labels: pl.Series) -> list[str]:
    """A note on the first two of these distinct texts that people would take for one, if any."""
    look = labels.str.normalize("NFKC").str.strip_chars()
    if (decimal := look.str.contains(_DECIMAL)).any():
        look = label_text(look.cast(pl.Float64, strict=False)).zip_with(decimal, look)
    if look.equals(labels):
        return []
    twins = pl.DataFrame({"look": look, "label": labels}).filter(
        look.is_duplicated() & (look != "")
    )
    if not len(twins):
        return []
    one, other = twins.sort("look", "label")["label"][:2]
    return [f"{one!a} and {other!a} are read as two labels. If they are one, spell them alike."]
