"""Telling the rows that begin an episode from those that only follow lost rows."""

import math

import numpy as np

from tdoffline.core.arrays import Flags
from tdoffline.data.ordering import Order
from tdoffline.data.rows import BLANK, ENDED, UNFLAGGED, Rows

_FEW_LOST = 0.01


class Starts:
    """Follows a log in episode order, as judged by its `first` rows. See `Linker.in_ones`."""

    def __init__(self, first: Rows, order: Order, *, in_ones: bool) -> None:
        self._order, self._in_ones = order, in_ones
        self._first_step = self._first_step_in(first)
        self._before: Rows | None = None

    def marked(self, rows: Rows, settled: int) -> Rows:
        """The rows with `midway`. The next block goes on after the first `settled` of these."""
        before, self._before = self._before, rows.take(slice(settled - 1, settled))
        seam = before and self._resumed(Rows.joined([before, rows.take(slice(1))]))[0]
        midway = np.append(bool(seam), self._resumed(rows))
        if self._first_step is not None:
            midway |= rows.step > self._first_step
        return rows._replace(midway=midway)

    def _resumed(self, rows: Rows) -> Flags:
        """Whether each row but the first is known to belong to the episode of the one before."""
        order, end = self._order, rows.end[:-1]
        resumed: Flags = order.follow(rows.episode, rows.step) & (end & (ENDED | BLANK) == 0)
        # An id may go on into a user's next session, so it needs flags or steps to bear it out.
        flagged, skips = end & UNFLAGGED == 0, self._in_ones and np.diff(rows.step) > 1
        resumed &= flagged | skips if order.has_episodes else flagged & skips
        if not order.clock:
            resumed &= rows.part[1:] == rows.part[:-1]
        return resumed

    def _first_step_in(self, rows: Rows) -> float | None:
        """0 or 1, if lost rows explain why some episodes seem to begin later than that."""
        order, end, first = self._order, rows.end[:-1], float(rows.step.min())
        if order.clock != "step" or first not in (0, 1) or (rows.step == first).sum() < 2:
            return None
        follows = order.follow(rows.episode, rows.step)
        goes_on = follows & (end & (ENDED | BLANK) == 0)
        skips = goes_on & (np.diff(rows.step) > 1)
        # Steps may also skip because they are irregular, but then the states still follow on.
        breaks = order.first.has("next_state") and rows.next_state[:-1] != rows.state[1:]
        lost_ends = (~follows & (end & (ENDED | BLANK | UNFLAGGED) == 0)).sum()
        chances = goes_on.sum() + lost_ends
        if (skips & (breaks | self._in_ones)).sum() + lost_ends <= _FEW_LOST * chances:
            return None
        loss, begin = (skips.sum() + lost_ends) / chances, rows.step[np.append(True, ~goes_on)]
        luck = 3 * math.sqrt(loss * (1 - loss) / len(begin))
        return first if (begin == first).mean() >= (1 - loss) * (1 - loss / 2) - luck else None
