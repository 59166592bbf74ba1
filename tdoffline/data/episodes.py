"""Linking each row to the next one of its episode, which also fills in what a row leaves out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from tdoffline.core.arrays import Flags
from tdoffline.data.ordering import Order
from tdoffline.data.remarks import Remark, Remarks
from tdoffline.data.rows import (
    BLANK,
    ENDED,
    TRUNCATED,
    UNFLAGGED,
    Rows,
    following,
)
from tdoffline.data.trajectories import Trajectory, leads_nowhere

_LOOKAHEAD = 3
_ROWS_TO_JUDGE = 1 << 15
_REPEATED = (
    "the episode has step {step} twice, so its order is unclear. Remove the repeated rows, name "
    "all that identifies an episode with --column episode=A,B, or allow ties with --column "
    "time={column}."
)


def with_lookahead(blocks: Iterable[Rows]) -> Iterator[tuple[Rows, int]]:
    """Overlapping blocks, each with the number of its rows that the next one does not repeat.

    Small blocks are gathered. Large ones are not copied: a short block bridges the seam instead.
    """
    held: list[Rows] = []
    count = 0
    for block in blocks:
        if len(block.state) >= _ROWS_TO_JUDGE and count <= _LOOKAHEAD:
            if held:
                yield Rows.joined([*held, block.take(slice(_LOOKAHEAD))]), count
            held, count = [], 0
        held.append(block)
        count += len(block.state)
        if count >= _ROWS_TO_JUDGE:
            rows = Rows.joined(held) if len(held) > 1 else block
            yield rows, count - _LOOKAHEAD
            held, count = [rows.take(slice(-_LOOKAHEAD, None))], _LOOKAHEAD
    if held:
        yield Rows.joined(held), count


@dataclass(frozen=True)
class Linker:
    """How the rows of a log follow on, as judged once, by its first rows in episode order.

    `chained` is whether they do at all. `in_ones` is whether steps count in ones, so that a skip
    means lost rows. `trajectory` is set for a table without next states.
    """

    order: Order
    flaws: bool
    chained: bool
    in_ones: bool
    trajectory: Trajectory | None

    @classmethod
    def judged_by(cls, rows: Rows, order: Order, *, flaws: bool) -> "Linker":
        whole = order.first.has("next_state")
        follows = order.follow(rows.episode, rows.step)
        ones = np.count_nonzero(follows & (np.diff(rows.step) == 1))
        in_ones = order.clock == "step" and 2 * ones >= np.count_nonzero(follows)
        chained = order.has_episodes or not whole or rows_chain(rows)
        trajectory = None if whole else Trajectory.judged_by(rows, order, follows)
        return cls(order, flaws, chained, bool(in_ones), trajectory)

    def linked(self, rows: Rows, settled: int) -> tuple[Rows, Remarks]:
        """The first `settled` rows, with `last` marked and next states and actions filled in."""
        remarks = Remarks()

        def remark(kind: Remark, where: Flags) -> None:
            remarks.add(kind, where[:settled], rows)

        same = np.append(self.order.follow(rows.episode, rows.step), False)
        repeated = self._repeated(rows)
        if self.flaws:
            remark(Remark.REPEATED_STEP, repeated & (not self.order.holds))
            same |= repeated
        elif repeated.any():
            self.order.refuse(rows, int(np.argmax(repeated)) + 1, "step", _REPEATED)
        skips = np.zeros_like(same)
        if self.in_ones and (self.flaws or self.trajectory):
            skips = same & (following(rows.step) - rows.step > 1)
            remark(Remark.MISSING_STEP, skips & (rows.end & ENDED == 0))

        if not self.chained:
            remark(Remark.NO_EPISODE, np.ones_like(same))
            goes_on = same & False
        elif not self.trajectory:
            goes_on, broken = self._chain(rows, same)
            if self.flaws:
                remark(Remark.BROKEN_CHAIN, broken & ~repeated & ~skips)
                goes_on |= repeated | broken & bool(self.order.has_episodes or self.order.clock)
        else:
            rows, goes_on, bare = self.trajectory.stepped(rows, same, skips)
            late = self.trajectory.late
            remark(Remark.OBSERVATION, bare)
            remark(Remark.LATE_REWARD, bare & bool(late))
            remark(Remark.LATE_ACTION, bare & (late == BLANK and self.order.first.has("action")))

        if len(rows.next_action):
            taken = np.where(
                goes_on & (rows.next_action < 0), following(rows.action), rows.next_action
            )
            rows = rows._replace(next_action=taken)
        if rows.next_state.min() < 0:
            stops = goes_on & following(leads_nowhere(rows))
            rows = rows._replace(end=rows.end | stops * (following(rows.end) & TRUNCATED))
            goes_on = goes_on ^ stops
        return rows._replace(last=~goes_on).take(slice(settled)), remarks

    def _repeated(self, rows: Rows) -> Flags:
        """Where the next row has the same step. After an end, a reused id may begin anew."""
        if self.order.clock != "step" or not self.order.has_episodes:
            return np.zeros(len(rows.step), np.bool_)
        repeated = np.append(rows.step[1:] == rows.step[:-1], False)
        if repeated.any():
            repeated &= (following(rows.episode) == rows.episode) & (
                following(rows.part) == rows.part
            )
            repeated &= (rows.end & ENDED == 0) | (not self.order.holds and self.order.lanes == 1)
        return repeated

    def _chain(self, rows: Rows, same: Flags) -> tuple[Flags, Flags]:
        """Where the next row goes on from this one's next state, and where it fails to."""
        should = same & (rows.end & ENDED == 0)
        goes_on = should & (rows.next_state == following(rows.state))
        broken = should ^ goes_on
        if self.flaws and not self.order.clock:
            broken &= following(rows.part) == rows.part
        if self.flaws and not (self.order.has_episodes or self.order.clock == "step"):
            broken &= rows.end & UNFLAGGED == 0  # That is how such a log ends an episode.
        return goes_on, broken


def rows_chain(rows: Rows) -> bool:
    """Whether next states match the next row's state much more often than they would by chance."""
    share = np.bincount(rows.state, minlength=rows.next_state.max() + 1) / len(rows.state)
    this = rows.take(slice(-1))
    chance = np.where(this.next_state < 0, 0, share[this.next_state])
    could = (this.end & ENDED == 0) & (chance > 0)
    matches = this.next_state == rows.state[1:]
    return bool(2 * matches[could].sum() >= (1 + chance[could]).sum())
