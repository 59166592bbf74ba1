"""Batch updating as the book does it, sweep by sweep, for the learning curve alone.

The solvers jump to the fixed point, so they have no curve worth showing.
"""

import numpy as np

from tdoffline.core.arrays import Flags, Floats, Ids, ratio, sum_by
from tdoffline.core.jit import kernel
from tdoffline.core.rules import td_target
from tdoffline.learning.batch import Equation
from tdoffline.learning.history import POINTS, History
from tdoffline.learning.learner import Learner
from tdoffline.learning.steps import pairs_of
from tdoffline.learning.update import next_value

_SETTLED = 1e-6


def record_sweeps(equation: Equation, learner: Learner, second: Flags, history: History) -> None:
    """Move every entry to the mean of its targets, again and again, until they settle."""
    counts, mdp = equation.counts, equation.counts.mdp
    next_pair = pairs_of(mdp, mdp.next_state, counts.next_action)
    weight, rows = mdp.probability * equation.usable, counts.count.sum()
    # A pair that only one half holds takes that half's targets in both tables.
    halves = [weight * own for own in ((~second, second) if learner.double else (True,))]
    halves = [np.where(sum_by(mdp.pair, w, mdp.pairs)[mdp.pair] > 0, w, weight) for w in halves]
    targets = np.empty(len(weight))
    history.add(0, None, learner.estimate())
    for sweep in range(1, 5 * POINTS + 1):
        _targets(learner, mdp.reward, mdp.next_state, next_pair, mdp.terminated, second, targets)
        before = learner.estimate()
        for table, share in zip((learner.q, learner.twin), halves, strict=False):
            total, mass = (sum_by(mdp.pair, x, mdp.pairs) for x in (share * targets, share))
            table[:] = ratio(total, mass)
        q = learner.estimate()
        change = np.abs(q - before)
        history.add(sweep * rows, float(change @ counts.visits / rows), q)
        if change.max() <= _SETTLED * np.abs(q).max():
            return


@kernel
def _targets(
    learner: Learner,
    reward: Floats,
    next_state: Ids,
    next_pair: Ids,
    terminated: Flags,
    second: Flags,
    targets: Floats,
) -> None:
    for i in range(len(targets)):
        q, judge = (learner.twin, learner.q) if second[i] else (learner.q, learner.twin)
        value = 0.0 if terminated[i] else next_value(learner, q, judge, next_state[i], next_pair[i])
        targets[i] = td_target(reward[i], learner.gamma, value)
