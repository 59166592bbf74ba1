"""Cutting a log into pieces whose sums add up to those of the whole.

Most rows are whole transitions, so any stretch of a file is a piece. But a row without its next
state, or for Sarsa without its next action, takes that from its episode's next row. A file of such
rows is read beside the files that share episodes with it, and only its own rows are counted. Where
those are many or unknown, all the files make one piece.
"""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tdoffline.core.errors import DataError
from tdoffline.data.log import Log
from tdoffline.data.rows import Rows
from tdoffline.data.table import Batch, Table
from tdoffline.learning.fold import tallied
from tdoffline.learning.tally import Tally
from tdoffline.pipeline.files import File
from tdoffline.pipeline.sums import Sums
from tdoffline.pipeline.survey import Reading, Survey

# A file is read once for each piece that has it, so this bounds the extra work of a first run.
_MOST_FILES_PER_PIECE = 3


@dataclass(frozen=True)
class Piece:
    """The rows of `files`, or only those of the file `own`, which are `rows` in number.

    A piece that is `divisible` may be cut at any row. `first_row` is set if it has been.
    """

    files: tuple[File, ...]
    rows: int
    own: File | None = None
    divisible: bool = False
    first_row: int | None = None

    def divided(self, most_rows: int) -> list["Piece"]:
        if not self.divisible or self.rows <= most_rows:
            return [self]
        return [
            dataclasses.replace(self, first_row=first, rows=min(most_rows, self.rows - first))
            for first in range(0, self.rows, most_rows)
        ]


def pieces_of(surveys: Mapping[File, Survey]) -> list[Piece]:
    """`surveys` has the files in the order of the log."""
    filled = {file: found for file, found in surveys.items() if found.rows}
    raw = {file: found for file, found in filled.items() if "weight" not in found.roles}
    linked = _linked_pieces(raw) if any(found.looks_ahead for found in raw.values()) else {}
    alone = (
        Piece((file,), found.rows, divisible=file.is_parquet)
        for file, found in filled.items()
        if file not in linked
    )
    return [*alone, *{id(piece): piece for piece in linked.values()}.values()]


def _linked_pieces(surveys: Mapping[File, Survey]) -> dict[File, Piece]:
    """The piece of each file that cannot be cut anywhere."""
    together = Piece(tuple(surveys), sum(found.rows for found in surveys.values()))
    first = next(iter(surveys.values()))
    spans = [found.span for found in surveys.values() if found.span and found.roles == first.roles]
    if len(spans) < len(surveys):
        return dict.fromkeys(surveys, together)
    # If all episodes begin at the same step, an id in two files names an episode in each.
    apart = first.start is not None and all(s.start == first.start for s in surveys.values())
    low, high = np.unique(spans, return_inverse=True)[1].reshape(-1, 2).T
    pieces = {}
    for at, (file, found) in enumerate(surveys.items()):
        if found.looks_ahead:
            near = [at] if apart else np.flatnonzero((low <= high[at]) & (high >= low[at])).tolist()
            if len(near) > _MOST_FILES_PER_PIECE:
                return dict.fromkeys(surveys, together)
            files = tuple(together.files[other] for other in near)
            pieces[file] = Piece(files, found.rows, own=file if len(files) > 1 else None)
    return pieces


def fold_piece(how: Reading, piece: Piece) -> Sums:
    """Read a piece. This is all that a worker needs to be sent."""
    log = how.open(*(file.location for file in piece.files))
    if piece.first_row is not None:
        _narrow(log, piece, piece.first_row)

    def own_rows(add: Callable[[Rows], None]) -> Callable[[Rows], None]:
        if piece.own is None:
            return add
        number = piece.files.index(piece.own)
        return lambda rows: add(rows.take(own)) if (own := rows.part == number).any() else None

    log.rows_left_out = -1  # Until the pass is complete.
    try:
        tally = tallied(lambda add: log.map(own_rows(add), how.need))
    except DataError:
        if log.rows_left_out < 0:
            raise
        tally = Tally()
    left_out = piece.rows - round(tally.rows().weight.sum()) if piece.own else log.rows_left_out
    return Sums.of(tally, log.states, log.actions, left_out)


@dataclass(frozen=True)
class _Stretch(Table):
    """Some rows of a file, which keep their numbers in messages."""

    first_row: int = 0

    def batches(self, columns: Sequence[str]) -> Iterator[Batch]:
        for batch in super().batches(columns):
            yield dataclasses.replace(batch, start=self.first_row + batch.start)


def _narrow(log: Log, piece: Piece, first_row: int) -> None:
    """Polars then decodes only the row groups that hold these rows."""
    table = log.parts[0].table
    if table.stamp != piece.files[0].stamp:
        raise DataError(f"{table.name} changed while it was being read. Run again.")
    given = {field.name: getattr(table, field.name) for field in dataclasses.fields(table)}
    given |= {"frame": table.frame.slice(first_row, piece.rows), "first_row": first_row}
    log.parts = [dataclasses.replace(log.parts[0], table=_Stretch(**given))]
