"""Streaming tables through a model, with its answers added to each row."""

import dataclasses
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

import numpy as np
import polars as pl

from tdoffline.core.arrays import Floats
from tdoffline.core.errors import DataError
from tdoffline.core.progress import progress
from tdoffline.core.threads import ordered_map
from tdoffline.data.columns import Chosen, find_roles, name_key, require
from tdoffline.data.datasets import write_dataset
from tdoffline.data.log import WORKERS
from tdoffline.data.output import Output
from tdoffline.data.table import Table
from tdoffline.pipeline.layout import Layout, WrongGuess
from tdoffline.pipeline.lookup import Lookup, Sampling
from tdoffline.pipeline.splice import Splice, encoded
from tdoffline.pipeline.spreadsheet import write_text
from tdoffline.pipeline.states import States

R = TypeVar("R")

_ENDINGS = {"action": "action", "probability": "prob", "value": "value"}
_MASK = "\x00"

# Some rows, and the number of the table that they are from.
_Piece = tuple[int, pl.DataFrame]


class Predictions:
    """Tables that hold the model's state, and none of the `added` columns.

    After writing, `rows` counts the rows and `unknown` those that got no answer.
    """

    def __init__(
        self, lookup: Lookup, tables: Sequence[Table], chosen: Chosen, prefix: str
    ) -> None:
        self._lookup, self._tables = lookup, list(map(_masked, tables))
        self._none = lookup.answers(np.zeros(0, np.int32), None)
        self.added = [prefix + _ENDINGS[name] for name in self._none.columns]
        self._sources = [_state_columns(table, lookup.states, chosen) for table in tables]
        self.rows = self.unknown = 0
        for table in tables:
            _refuse_clash(table, self.added)

    def write_text(self, output: Output, separator: str, sampling: Sampling) -> int:
        """Returns how many cells were given a leading apostrophe."""
        return write_text(self._frames(Layout.as_read(self._tables), sampling), output, separator)

    def write_parquet(self, output: Output, facts: Mapping[str, str], sampling: Sampling) -> None:
        if splice := Splice.of(self._tables):
            # Columns that come from the names of folders are not in the files, so they are new too.
            partition = list(self._tables[0].partition)

            def new_columns(piece: _Piece, answers: pl.DataFrame) -> bytes:
                return encoded(pl.DataFrame([*(piece[1][name] for name in partition), *answers]))

            splice.write(
                self._answered(self._row_groups(splice), sampling, new_columns), output, facts
            )
            return
        # The first rows of text nearly always show its types, which saves a pass over it.
        try:
            write_dataset(self._frames(Layout.typed(self._tables, 1), sampling), output, facts)
        except WrongGuess:
            write_dataset(self._frames(Layout.typed(self._tables, None), sampling), output, facts)

    def _frames(self, layout: Layout, sampling: Sampling) -> Iterator[pl.DataFrame]:
        """An empty frame with the final columns, and then all rows in order."""
        yield _unmasked([*pl.DataFrame(schema=layout.schema), *self._named(self._none)])
        pieces = (
            (at, batch.frame)
            for at, table in enumerate(self._tables)
            for batch in table.batches(list(table.schema))
        )
        yield from self._answered(
            pieces, sampling, lambda piece, new: _unmasked([*layout.columns(*piece), *new])
        )

    def _row_groups(self, splice: Splice) -> Iterator[_Piece]:
        """The state and partition columns alone, cut as the files are."""
        for at, (table, sizes) in enumerate(zip(self._tables, splice.sizes, strict=True)):
            names = [*self._sources[at].values(), *table.partition]
            frames = (batch.frame for batch in table.batches(names))
            held = pl.DataFrame()
            for size in sizes:
                while len(held) < size:
                    if (more := next(frames, None)) is None:
                        raise DataError(f"{table.name} changed while it was read. Run again.")
                    held = pl.concat([held, more]) if len(held) else more
                yield at, held.head(size)
                held = held.slice(size)

    def _answered(
        self,
        pieces: Iterable[_Piece],
        sampling: Sampling,
        finish: Callable[[_Piece, pl.DataFrame], R],
    ) -> Iterator[R]:
        """`finish` of each piece and its answers, computed on threads and yielded in order."""
        lookup = self._lookup
        luck = sampling.luck() if lookup.is_stochastic else None

        def answer(job: tuple[_Piece, Floats | None]) -> tuple[R, int, int]:
            (table, frame), draws = job
            states = pl.DataFrame({new: frame[old] for new, old in self._sources[table].items()})
            positions = lookup.states.find_rows(states)
            result = finish(job[0], self._named(lookup.answers(positions, draws)))
            return result, len(frame), int(np.count_nonzero(positions < 0))

        jobs = ((piece, luck.random(len(piece[1])) if luck else None) for piece in pieces)
        self.rows = self.unknown = 0
        with progress("Predicting") as advance:
            for result, rows, unknown in ordered_map(answer, jobs, WORKERS):
                self.rows, self.unknown = self.rows + rows, self.unknown + unknown
                advance(rows)
                yield result

    def _named(self, answers: pl.DataFrame) -> pl.DataFrame:
        return pl.DataFrame(map(pl.Series.alias, answers, self.added))


def _masked(table: Table) -> Table:
    """Polars takes the names `*` and `^...$` for patterns, so they travel with a mark in front."""
    odd = {name: _MASK + name for name in table.schema if re.fullmatch(r"\*|\^.*\$", name)}
    return dataclasses.replace(table, frame=table.frame.rename(odd)) if odd else table


def _unmasked(columns: list[pl.Series]) -> pl.DataFrame:
    return pl.DataFrame({cells.name.removeprefix(_MASK): cells for cells in columns})


def _state_columns(table: Table, states: States, chosen: Chosen) -> dict[str, str]:
    """For each of the model's state columns, the table's: as `chosen`, or named alike."""
    names = list(table.schema)
    apart = "," in str(chosen.get("state")) if chosen else states.are_apart(names)
    wanted = states.fields if apart and states.fields else states.columns
    if not chosen and set(map(name_key, wanted)) <= set(map(name_key, names)):
        chosen = {"state": wanted}
    roles = find_roles(table.name, names, chosen, ["state"])
    hint = (
        f"The model takes its state from {', '.join(map(repr, wanted))}. "
        f"Name yours with --column state={','.join(['NAME'] * len(wanted))}."
    )
    require(table.name, names, roles, "state", hint)
    found = roles["state"]
    if len(found) == len(wanted):
        return dict(zip(wanted, found, strict=True))
    # One column may hold a whole label, as in the model's own table. It would not be binned.
    if len(found) == 1 and table.schema[found[0]].is_nested() and not states.bins:
        return {"state": found[0]}
    raise DataError(f"{table.name} has its state in {', '.join(map(repr, found))}. {hint}")


def _refuse_clash(table: Table, added: list[str]) -> None:
    """Letter case does not tell columns apart in DuckDB or Spark."""
    for name in table.schema:
        if name.casefold() in map(str.casefold, added):
            raise DataError(
                f"{table.name} already has a column {name!r}, which will not be replaced. "
                "Give the new columns other names with --prefix, such as --prefix new_."
            )
