"""Reading one piece of a log just as the whole log would read it."""

import contextlib
import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from tdoffline.core.errors import DataError
from tdoffline.data.log import Log, NoRows
from tdoffline.data.remarks import Remark
from tdoffline.data.rows import Need, Rows
from tdoffline.data.table import Batch, Table
from tdoffline.learning.fold import tallied
from tdoffline.learning.tally import Tally
from tdoffline.pipeline.pieces import Piece
from tdoffline.pipeline.sums import Sums
from tdoffline.pipeline.survey import Reading


def fold_piece(how: Reading, piece: Piece) -> Sums:
    """The arguments are all that a worker needs to be sent."""
    log = _PieceLog(how, piece)

    def own_rows(add: Callable[[Rows], None]) -> Callable[[Rows], None]:
        if piece.own is None:
            return add
        number = piece.files.index(piece.own)
        return lambda rows: add(rows.take(own)) if (own := rows.part == number).any() else None

    tally = Tally()
    with contextlib.suppress(NoRows):
        tally = tallied(lambda add: log.map(own_rows(add), how.need))
    remarks = log.remarks.counts
    if piece.own:
        remarks = Counter({Remark.CUT_OFF: piece.rows - round(tally.rows().weight.sum())})
    return Sums.of(tally, log.states, log.actions, remarks)


class _PieceLog(Log):
    """It judges nothing by its own first rows, which need not be those of the log."""

    def __init__(self, how: Reading, piece: Piece) -> None:
        super().__init__([file.location for file in piece.files], how.columns, how.bins)
        if piece.first_row is not None:
            stretch = _Stretch.of(self.parts[0].table, piece)
            self.parts = [dataclasses.replace(self.parts[0], table=stretch)]
        if piece.vector:
            self._streams[0].vector = piece.vector

    def _screen(self, need: Need) -> None:
        pass


@dataclass(frozen=True)
class _Stretch(Table):
    """Some rows of a file, which keep their numbers in messages. Polars skips other row groups."""

    first_row: int = 0

    @classmethod
    def of(cls, table: Table, piece: Piece) -> "_Stretch":
        if table.stamp != piece.files[0].stamp:
            raise DataError(f"{table.name} changed while it was being read. Run again.")
        first = piece.first_row or 0
        given = {field.name: getattr(table, field.name) for field in dataclasses.fields(table)}
        frame = table.frame.slice(first, piece.rows)
        return dataclasses.replace(cls(**given), frame=frame, first_row=first)

    def batches(self, columns: Sequence[str]) -> Iterator[Batch]:
        for batch in super().batches(columns):
            yield dataclasses.replace(batch, start=self.first_row + batch.start)
