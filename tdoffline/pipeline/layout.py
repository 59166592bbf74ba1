"""One set of columns and types for rows that come from several tables, some of them text."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from tdoffline.core.errors import DataError
from tdoffline.data.table import Table

Schema = dict[str, pl.DataType]

_KINDS: tuple[pl.DataType, ...] = (pl.Null(), pl.Int64(), pl.Float64(), pl.Boolean(), pl.String())
# As a number, 007 would lose its zeros, a phone number its plus, and a long id its last digits.
_NOT_A_QUANTITY = r"^(?:-?0[0-9]|\+|-?[0-9]{16,}$)"


class WrongGuess(Exception):
    """A column of text does not fit the type that its first rows suggested."""


@dataclass(frozen=True)
class Layout:
    """`schema` has the columns of all tables. `kinds` has each table's own types."""

    schema: Schema
    kinds: Sequence[Schema]

    @classmethod
    def as_read(cls, tables: Sequence[Table]) -> "Layout":
        """Text stays text."""
        return cls._uniting(tables, [table.schema for table in tables])

    @classmethod
    def typed(cls, tables: Sequence[Table], batches: int | None) -> "Layout":
        """Text gets the types that its first `batches` suggest, or all of them."""
        kinds = [_kinds(table, batches) if table.is_text else table.schema for table in tables]
        return cls._uniting(tables, kinds)

    @classmethod
    def _uniting(cls, tables: Sequence[Table], kinds: list[Schema]) -> "Layout":
        united = pl.DataFrame(schema=kinds[0])
        for table, own in zip(tables, kinds, strict=True):
            try:
                united = pl.concat([united, pl.DataFrame(schema=own)], how="diagonal_relaxed")
            except pl.exceptions.PolarsError as error:
                raise DataError(
                    f"{table.name} has a column whose type does not go with that in the tables "
                    "before it. Predict for it separately."
                ) from error
        if objects := [name for name, dtype in united.schema.items() if dtype == pl.Object]:
            raise DataError(f"The column {objects[0]!r} holds Python objects. Convert or drop it.")
        schema = {
            n: pl.String() if dtype == pl.Null else dtype for n, dtype in united.schema.items()
        }
        return cls(schema, kinds)

    def columns(self, table: int, frame: pl.DataFrame) -> list[pl.Series]:
        """Rows of the table with this number, in the common layout."""
        columns = []
        for name, dtype in self.schema.items():
            own = self.kinds[table].get(name)
            if own is None:
                columns.append(pl.Series(name, dtype=dtype).clear(len(frame)))
                continue
            cells = frame.get_column(name)
            if cells.dtype != own:
                if (parsed := _parsed(cells, own)) is None:
                    raise WrongGuess
                cells = cells if dtype == pl.String else parsed
            columns.append(cells if cells.dtype == dtype else cells.cast(dtype))
        return columns


def _kinds(table: Table, batches: int | None) -> Schema:
    """For each column, the first of `_KINDS` that all its cells fit."""
    fitting = dict.fromkeys(table.schema, _KINDS)
    for batch in itertools.islice(table.batches(list(fitting)), batches):
        for cells in batch.frame:
            kinds = fitting[cells.name]
            fitting[cells.name] = tuple(k for k in kinds if _parsed(cells, k) is not None)
    return {name: kinds[0] for name, kinds in fitting.items()}


def _parsed(text: pl.Series, kind: pl.DataType) -> pl.Series | None:
    """`text` as `kind`, or None if that would lose something."""
    if kind == pl.String:
        return text
    if kind == pl.Null:
        return None if text.count() else text.cast(kind)
    if kind == pl.Boolean:
        yes = text == "true"
        return yes if (yes | (text == "false")).all() else None
    numbers = text.cast(kind, strict=False)
    if numbers.count() < text.count():
        return None
    if kind == pl.Int64:
        return numbers if numbers.cast(pl.String).equals(text) else None
    return None if text.str.contains(_NOT_A_QUANTITY).any() else numbers
