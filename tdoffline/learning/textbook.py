"""Sequential Q-learning with `--unlogged allow`, in a single pass.

Every other replay folds the log first, to know which pairs it holds. The literal textbook loop has
an entry for every pair, so it only has to know the actions, and the first rows nearly always show
them all.
"""

import threading
from typing import NamedTuple

import numpy as np
import polars as pl

from tdoffline.core.arrays import Codes, Flags, Ids, Longs
from tdoffline.core.counts import Counts
from tdoffline.core.hints import AHEAD, prefetch, unsigned
from tdoffline.core.jit import kernel
from tdoffline.core.mdp import MDP
from tdoffline.core.steps import Steps
from tdoffline.data.log import Log
from tdoffline.data.rows import TERMINATED, UNFLAGGED, Need, Rows
from tdoffline.learning.fit import Fit
from tdoffline.learning.fold import in_label_order, marked
from tdoffline.learning.learner import Learner
from tdoffline.learning.methods import Settings
from tdoffline.learning.sequential import finished, replay
from tdoffline.learning.unknown import MOST_DENSE_PAIRS

_NONE = np.empty(0, np.bool_)


class _Seen(NamedTuple):
    """A pair's visits are 256 * high + low. Wider counters would push Q out of the cache."""

    low: Codes = np.zeros(0, np.uint8)
    high: Ids = np.zeros(0, np.int32)
    reached: Flags = _NONE


class _Placer:
    """Gives rows their entries and counts them, on the reading threads and so in any order."""

    def __init__(self, log: Log) -> None:
        self._log, self._lock = log, threading.Lock()
        self._column = np.empty(0, np.int32)
        self.actions, self.seen = pl.Series(), _Seen()

    def steps(self, rows: Rows) -> Steps | None:
        log, count = self._log, len(rows.state)
        pair, ended = np.empty(count, np.int32), np.empty(count, np.bool_)
        steps = Steps(rows.state, pair, rows.reward, rows.next_state, ended, _NONE, np.empty(0))
        with self._lock:
            if not len(self.actions):
                taken = marked(log.actions.size, rows.action)
                self.actions, self._column = in_label_order(log.actions, taken)
            states, width, (low, high, reached) = log.states.size, len(self.actions), self.seen
            if states * width > MOST_DENSE_PAIRS or log.actions.size > len(self._column):
                return None
            if states > len(reached):
                more = states + states // 8 - len(reached)
                low, high = np.pad(low, (0, more * width)), np.pad(high, (0, more * width))
                self.seen = _Seen(low, high, np.pad(reached, (0, more)))
            return steps if _place(rows, self._column, width, steps, self.seen) else None


def replay_at_once(log: Log, settings: Settings) -> tuple[Counts, Fit] | None:
    """Counts of the pairs alone, and their fit. None if the log must be folded after all."""
    placer, learner = _Placer(log), Learner.start(settings, np.zeros(2, np.int64))
    for steps in log.map(placer.steps, Need()):
        if steps is None:
            return None
        low, high, reached = placer.seen
        if len(low) > len(learner.q):
            learner = _grown(learner, np.arange(len(reached) + 1) * len(placer.actions), settings)
        replay(learner, steps, _NONE, _NONE)

    shape = len(reached), len(placer.actions)
    visits = (256.0 * high + low).reshape(shape)
    labels, place = in_label_order(log.states, reached | visits.any(axis=1))
    order = np.argsort(place)[-len(labels) :]
    q, count = learner.q.reshape(shape)[order].ravel(), visits[order].ravel()
    mdp = _pairs_only(len(labels), len(placer.actions))
    no_next_action = np.full(mdp.pairs, -1, np.int32)
    counts = Counts(mdp, count, no_next_action, labels, placer.actions, 0.0)
    return counts, finished(learner._replace(q=q), settings.init, settings)


def _grown(old: Learner, first: Longs, settings: Settings) -> Learner:
    new = Learner.start(settings, first)
    new.q[: len(old.q)], new.visits[: len(old.visits)] = old.q, old.visits
    return new


def _pairs_only(states: int, width: int) -> MDP:
    pairs = states * width
    return MDP(
        first_pair=np.arange(states + 1) * width,
        action=np.tile(np.arange(width, dtype=np.int32), states),
        first_outcome=np.arange(pairs + 1),
        probability=np.ones(pairs),
        reward=np.zeros(pairs),
        next_state=np.zeros(pairs, np.int32),
        terminated=np.ones(pairs, np.bool_),
    )


@kernel
def _place(rows: Rows, column: Ids, width: int, out: Steps, seen: _Seen) -> bool:
    """Returns False at a new action, or at a row whose end only the whole log can settle."""
    for i in range(len(out.pair)):
        ahead = unsigned(min(i + AHEAD, len(out.pair) - 1))
        prefetch(seen.low, rows.state[ahead] * width)
        place = column[unsigned(rows.action[i])]
        if place < 0 or rows.end[i] & UNFLAGGED:
            return False
        out.pair[i] = pair = rows.state[i] * width + place
        seen.low[unsigned(pair)] = low = (seen.low[unsigned(pair)] + 1) & 255
        if low == 0:
            seen.high[pair] += 1
        out.terminated[i] = ended = rows.end[i] & TERMINATED > 0
        seen.reached[unsigned(rows.state[i] if ended else rows.next_state[i])] = True
    return True
