"""Batch replay for n-step and lambda returns: the values that equal their own mean return.

A return less the value that it starts from is a sum of one-step TD errors, each weighted by
gamma^k for k < n, or by (gamma lambda)^k (Sutton and Barto, exercises 7.1 and 12.3). One backward
pass over the episodes gives that sum for every row. Passes repeat until its mean is 0 for every
entry. Two things keep them few: they start at the one-step solution, and each correction is spread
through the one-step model and then mixed with earlier ones (Anderson acceleration).
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from tdoffline.core.arrays import Flags, Floats, Ids, Longs, ratio
from tdoffline.core.errors import DataError
from tdoffline.core.files import Scratch
from tdoffline.core.hints import unsigned
from tdoffline.core.jit import kernel
from tdoffline.core.rules import td_target
from tdoffline.core.steps import NO_ACTION
from tdoffline.dp.greedy import TIE
from tdoffline.dp.solution import TOLERANCE
from tdoffline.learning.batch import Equation
from tdoffline.learning.fit import Fit
from tdoffline.learning.history import History
from tdoffline.learning.learner import Learner
from tdoffline.learning.methods import Return, Target
from tdoffline.learning.sequential import Pass
from tdoffline.learning.update import next_value

_MOST_PASSES = 2000
_MIXED = 12
# Watkins's cuts follow the greedy actions, which follow the cuts, and so may never settle.
_MOST_ROUNDS = 4


class _Block(NamedTuple):
    """`entry` is -1 for a row left out. `after` indexes the entries, the states, and then a 0."""

    entry: Ids
    reward: Floats
    after: Ids
    last: Flags


class _Window(NamedTuple):
    """The sum of TD errors, carried from a block to the one before it."""

    decay: float
    dropped: float  # gamma^n: the weight of an error as it leaves the window.
    errors: Floats  # A ring of the latest n errors. Empty if none ever leaves.
    total: Floats
    seen: Longs


def replay_returns(
    one_pass: Pass, equation: Equation, learner: Learner, history: History | None
) -> Fit:
    """The fixed point of `learner`'s method, whose one-step form solves `equation`."""
    start = equation.solve().q
    episodes = _Episodes(one_pass, learner, ~np.isnan(start))
    q, control = np.nan_to_num(start), learner.target == Target.GREEDY
    follows = episodes.greedy_entries(q) if control else np.ones(len(q), np.bool_)

    def correction(q: Floats) -> Floats:
        error = episodes.mean_errors(q, follows)
        if history:
            size = float(np.abs(error) @ episodes.visits / episodes.visits.sum())
            history.add(
                len(history.points) * episodes.rows, size, np.where(episodes.valued, q, np.nan)
            )
        if control and learner.gamma == 1:  # The greedy policy may idle for ever: nothing to solve.
            return error
        carried = learner.lambda_ if learner.returns == Return.TRACES else 1 - 1 / learner.n
        carried *= episodes.visits[follows].sum() / episodes.visits.sum()
        model = equation.following(equation.greedy(q + 0 * start)) if control else equation
        spread = np.nan_to_num(model.paying(error).solve().q)
        return np.asarray(carried * error + (1 - carried) * spread)

    unsettled = 0
    for _ in range(_MOST_ROUNDS if control else 1):
        q = _fixed_point(correction, q)
        if control:
            before, follows = follows, episodes.greedy_entries(q)
            unsettled = len(np.unique(equation.counts.mdp.state[before != follows]))
        if not unsettled:
            break
    note = (
        f"In {unsettled:,} states the greedy action depends on where the traces are cut, so the "
        "cuts were held. The log cannot tell the best actions there apart."
    )
    return Fit(np.where(episodes.valued, q, np.nan), not unsettled, notes=(note,) * bool(unsettled))


def _fixed_point(correction: Callable[[Floats], Floats], q: Floats) -> Floats:
    points: list[Floats] = []
    steps: list[Floats] = []
    for _ in range(_MOST_PASSES):
        step = correction(q)
        if np.abs(step).max() <= TOLERANCE * np.abs(q).max():
            return q + step
        points, steps = [*points[-_MIXED:], q + step], [*steps[-_MIXED:], step]
        moves, turns = np.diff(points, axis=0), np.diff(steps, axis=0)
        lengths = np.linalg.norm(turns, axis=1, keepdims=True) + 1e-300
        moves, turns = moves / lengths, turns / lengths
        q = points[-1] - np.linalg.lstsq(turns @ turns.T, turns @ step)[0] @ moves
        if not np.isfinite(q).all():
            break
    raise DataError("The returns did not settle. Lower --gamma, or use a one-step method.")


class _Episodes:
    """The log in episode order, kept on disk so that passes need neither decoding nor memory."""

    def __init__(self, one_pass: Pass, learner: Learner, valued: Flags) -> None:
        self.valued, self._learner = valued, learner
        self.visits, self.rows = np.zeros(len(valued)), 0
        self._scratch, self._blocks = Scratch(), 0
        entries, states = len(valued), len(learner.first) - 1
        for steps, left_out in one_pass():
            entry = steps.pair
            if len(left_out) or not valued.all():
                entry = np.where(
                    valued[entry] & ~(left_out if len(left_out) else np.False_), entry, -1
                )
            after = steps.next_state + np.int32(entries)
            if learner.target == Target.SARSA:
                after = np.where(steps.next_pair >= 0, steps.next_pair, after)
            after[steps.terminated] = entries + states
            for name, column in _Block(entry, steps.reward, after, steps.last)._asdict().items():
                np.save(self._scratch.folder / f"{self._blocks}-{name}.npy", column)
            _count(entry, self.visits)
            self._blocks, self.rows = self._blocks + 1, self.rows + len(entry)

    def _backwards(self) -> Iterator[_Block]:
        for number in reversed(range(self._blocks)):
            files = (self._scratch.folder / f"{number}-{name}.npy" for name in _Block._fields)
            yield _Block(*(np.load(file, mmap_mode="r") for file in files))

    def _values(self, q: Floats) -> Floats:
        learner = self._learner
        learner.q[:] = np.where(self.valued, q, -np.inf if learner.target == Target.GREEDY else 0)
        values = np.concatenate([q, np.zeros(len(learner.first))])
        _state_values(learner, values[len(q) : -1])
        return values

    def greedy_entries(self, q: Floats) -> Flags:
        best = np.repeat(self._values(q)[len(q) : -1], np.diff(self._learner.first))
        return np.asarray(self.valued & (q >= best - TIE * np.abs(best)))

    def mean_errors(self, q: Floats, follows: Flags) -> Floats:
        """Each entry's mean return, less its value. Returns stop at entries not in `follows`."""
        gamma, n = self._learner.gamma, self._learner.n
        stepped = self._learner.returns == Return.N_STEP
        window = _Window(
            decay=gamma if stepped else gamma * self._learner.lambda_,
            dropped=gamma**n,
            errors=np.empty(n if stepped and n < self.rows else 0),
            total=np.zeros(1),
            seen=np.zeros(1, np.int64),
        )
        values, sums = self._values(q), np.zeros(len(q))
        for block in self._backwards():
            _sum_errors(block, window, gamma, values, follows.astype(np.float64), sums)
        return ratio(sums, self.visits)


@kernel
def _count(entry: Ids, visits: Floats) -> None:
    for i in range(len(entry)):
        if entry[i] >= 0:
            visits[unsigned(entry[i])] += 1.0


@kernel
def _state_values(learner: Learner, values: Floats) -> None:
    for state in range(len(values)):
        values[state] = next_value(learner, learner.q, learner.q, state, NO_ACTION)


@kernel
def _sum_errors(
    block: _Block, window: _Window, gamma: float, values: Floats, follows: Floats, sums: Floats
) -> None:
    total, seen, n = window.total[0], window.seen[0], len(window.errors)
    place = seen % n if n else 0
    for back in range(len(block.entry)):
        i = unsigned(len(block.entry) - 1 - back)
        if block.last[i] or block.entry[i] < 0:
            total, seen, place = 0.0, 0, 0
            if block.entry[i] < 0:
                continue
        entry = unsigned(block.entry[i])
        error = td_target(block.reward[i], gamma, values[unsigned(block.after[i])]) - values[entry]
        change = error
        if n:
            change -= window.dropped * window.errors[unsigned(place)] if seen >= n else 0.0
            window.errors[unsigned(place)] = error
            seen, place = seen + 1, 0 if place == n - 1 else place + 1
        sums[entry] += change + total
        total = (change + total) * (window.decay * follows[entry])
    window.total[0], window.seen[0] = total, seen
