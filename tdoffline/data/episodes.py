"""Linking each row to the next one of its episode, which also fills in what a row leaves out."""

from collections.abc import Iterable, Iterator

import numpy as np

from tdoffline.core.arrays import Flags
from tdoffline.data.ordering import Order
from tdoffline.data.rows import TERMINATED, TRUNCATED, UNFLAGGED, Rows

_LOOKAHEAD = 2


def with_lookahead(blocks: Iterable[Rows]) -> Iterator[tuple[Rows, int]]:
    """Overlapping blocks, each with the number of its rows that the next one does not repeat."""
    held: list[Rows] = []
    for block in blocks:
        rows = Rows.joined([*held, block])
        settled = max(0, len(rows.state) - _LOOKAHEAD)
        held = [rows.take(slice(settled, None))]
        if settled:
            yield rows, settled
    for rows in held:
        yield rows, len(rows.state)


def linked(rows: Rows, order: Order, chained: bool) -> Rows:
    """Mark each episode's last row, and take missing next states and actions from the next row."""
    this, following = rows.take(slice(-1)), rows.take(slice(1, None))
    goes_on = order.follow((this.episode, this.step), (following.episode, following.step))
    goes_on &= (this.end & (TERMINATED | TRUNCATED) == 0) & chained
    next_state, next_action, end = rows.next_state, rows.next_action, rows.end
    if order.parts[0].has("next_state"):
        goes_on &= this.next_state == following.state
    else:
        if not order.clock:
            goes_on &= this.part == following.part
        gap = _gaps(this, following, goes_on) if order.clock == "step" else False
        goes_on &= np.logical_not(gap)
        next_state = np.append(np.where(goes_on, following.state, -1), np.int32(-1))
        end = np.append(np.where(goes_on, 0, np.where(gap, TRUNCATED, this.end)), end[-1])
    if len(next_action):
        taken = np.where(goes_on & (this.next_action < 0), following.action, this.next_action)
        next_action = np.append(taken, next_action[-1])
    rows = rows._replace(next_state=next_state, next_action=next_action, end=end.astype(np.uint8))
    return rows._replace(last=np.append(~goes_on | leads_nowhere(rows)[1:], True))


def _gaps(this: Rows, following: Rows, goes_on: Flags) -> Flags:
    """Where steps that count in ones skip some: the next row then holds a later state."""
    skips = goes_on & (following.step - this.step > 1)
    return skips if 2 * np.count_nonzero(skips) < np.count_nonzero(goes_on) else skips & False


def leads_nowhere(rows: Rows) -> Flags:
    """Rows that were cut off before their next state was logged. They are not transitions."""
    return (rows.next_state < 0) & (rows.end & (TERMINATED | UNFLAGGED) == 0)


def completed(rows: Rows) -> Rows:
    """Only whole transitions. A row with no next state and no word to the contrary has ended."""
    if rows.next_state.min(initial=0) >= 0:
        return rows
    rows = rows.take(~leads_nowhere(rows))
    ended = rows.next_state < 0
    return rows._replace(
        next_state=np.where(ended, rows.state, rows.next_state),
        end=np.where(ended, np.uint8(TERMINATED), rows.end),
    )


def rows_chain(rows: Rows) -> bool:
    """Whether next states match the next row's state much more often than they would by chance."""
    share = np.bincount(rows.state, minlength=rows.next_state.max() + 1) / len(rows.state)
    this = rows.take(slice(-1))
    chance = np.where(this.next_state < 0, 0, share[this.next_state])
    could = (this.end & (TERMINATED | TRUNCATED) == 0) & (chance > 0)
    matches = this.next_state == rows.state[1:]
    return bool(2 * matches[could].sum() >= (1 + chance[could]).sum())
