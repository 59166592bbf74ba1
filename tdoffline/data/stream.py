"""Consecutive tables of one shape, read with no more work than a pass needs."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property

import numpy as np

from tdoffline.core.errors import DataError
from tdoffline.core.threads import ordered_map
from tdoffline.data.episodes import Linker, with_lookahead
from tdoffline.data.labels import Labels
from tdoffline.data.ordering import Order
from tdoffline.data.part import Part
from tdoffline.data.remarks import Remark, Remarks
from tdoffline.data.rows import Need, Rows
from tdoffline.data.starts import Starts
from tdoffline.data.table import Batch, Table
from tdoffline.data.vector import Vector

# Polars decodes on every core. A few threads keep up with it, and each may hold a table of counts.
WORKERS = 4

Job = Callable[[], tuple[Rows, Remarks]]

_NO_ROWS = Rows._make([np.empty(0, np.int32)] * len(Rows._fields))


class Stream:
    """`parts` are keyed by their number in the log."""

    def __init__(self, parts: Mapping[int, Part], states: Labels, actions: Labels) -> None:
        self._parts, self._states, self._actions = parts, states, actions
        self._first = next(iter(parts.values()))
        self._sorted: dict[Need, tuple[Table, Remarks]] = {}

    @cached_property
    def vector(self) -> Vector:
        return Vector.of(list(self._parts.values()))

    @cached_property
    def _order(self) -> Order:
        return Order(self._parts, self.vector.lanes if self.vector.shared_ids else 1)

    def jobs(self, need: Need) -> Iterator[Job]:
        """Work for any thread. Each job gives the next block of rows."""
        remarks = Remarks()
        if self._must_link(need):
            yield from self._linking_jobs(need, remarks)
        elif self.vector.resets:
            blocks = ordered_map(functools.partial(self._rows, need), self._batches(need), WORKERS)
            for rows in self._without_resets(blocks, remarks):
                yield functools.partial(_done, rows, Remarks())
        else:
            for job in self._batches(need):
                yield functools.partial(self._plain, need, job)
        if remarks.counts:
            yield functools.partial(_done, _NO_ROWS, remarks)

    def _must_link(self, need: Need) -> bool:
        if self._first.has("weight"):
            return False
        if need.episodes or not self._first.has("next_state"):
            return True
        return need.next_actions and any(p.lacks_next_actions for p in self._parts.values())

    def _batches(self, need: Need) -> Iterator[tuple[int, Batch]]:
        def started(part: Part) -> Iterator[Batch]:
            batches = part.encoding(self._states, self._actions).batches(*part.roles_for(need))
            # Polars decodes a small file on one core, so the next ones are begun alongside it.
            ahead = list(itertools.islice(batches, 2)) if part.table.is_small_file else []
            return itertools.chain(ahead, batches)

        begun = ordered_map(started, self._parts.values(), WORKERS)
        for number, batches in zip(self._parts, begun, strict=True):
            for batch in batches:
                yield number, batch

    def _rows(self, need: Need, job: tuple[int, Batch]) -> Rows:
        number, batch = job
        return self._parts[number].rows(batch, need, self._states, self._actions)

    def _plain(self, need: Need, job: tuple[int, Batch]) -> tuple[Rows, Remarks]:
        return self._rows(need, job), Remarks()

    def _placed(self, need: Need, job: tuple[int, Batch]) -> Rows:
        number, batch = job
        episode, step = self._order.keys(self._parts[number], batch)
        row = np.arange(batch.start, batch.start + len(step)) if batch.rows is None else batch.rows
        part = np.full(len(step), number, np.int32)
        return self._rows(need, job)._replace(episode=episode, step=step, part=part, row=row)

    def _without_resets(self, blocks: Iterable[Rows], remarks: Remarks) -> Iterator[Rows]:
        for rows, reset in self.vector.reset_rows(blocks):
            remarks.add(Remark.RESET, reset, rows)
            if not reset.all():
                yield rows.take(~reset)

    def _linking_jobs(self, need: Need, remarks: Remarks) -> Iterator[Job]:
        linker = starts = None
        for rows, settled in with_lookahead(self._in_order(need, remarks)):
            linker = linker or Linker.judged_by(rows, self._order, flaws=need.flaws)
            if need.episodes and not (linker.chained or need.flaws):
                raise DataError(
                    f"{self._first.table.name} has no episode column, and its rows do not follow "
                    "on from each other, so its episodes are unknown. Name one with --column "
                    "episode=NAME, or use a one-step method such as q-learning or td0."
                )
            if need.starts:
                starts = starts or Starts(rows, self._order, in_ones=linker.in_ones)
                rows = starts.marked(rows, settled)
            yield functools.partial(linker.linked, rows, settled)
        if need.flaws and not self.vector.resets:
            remarks.absorb(self._order.reused_ids())

    def _in_order(self, need: Need, remarks: Remarks) -> Iterator[Rows]:
        need = dataclasses.replace(need, episodes=True, starts=False)

        def stored(remarks: Remarks) -> Iterator[Rows]:
            blocks = ordered_map(
                functools.partial(self._placed, need), self._batches(need), WORKERS
            )
            blocks = self._order.dealt(blocks) if self._order.lanes > 1 else blocks
            return self._without_resets(blocks, remarks) if self.vector.resets else blocks

        if self._order.holds:
            yield from stored(remarks)
            return
        if need not in self._sorted:
            resets = Remarks()
            self._sorted[need] = self._order.sorted(stored(resets)), resets
        table, resets = self._sorted[need]
        remarks.absorb(resets)
        for batch in table.batches(list(table.schema)):
            yield Rows(**{column.name: column.to_numpy() for column in batch.frame})


def _done(rows: Rows, remarks: Remarks) -> tuple[Rows, Remarks]:
    return rows, remarks
