"""Optimal values."""

import numpy as np

from tdoffline.core.arrays import sum_by
from tdoffline.core.errors import DataError
from tdoffline.core.mdp import MDP
from tdoffline.dp.greedy import greedy
from tdoffline.dp.solution import Solution


def optimize(mdp: MDP, gamma: float) -> Solution:
    """Optimal values and a deterministic greedy policy."""
    value = np.zeros(mdp.states)
    weight = gamma * mdp.probability * ~mdp.terminated
    for sweep in range(100_000):
        q = mdp.expected_reward + sum_by(mdp.pair, weight * value[mdp.next_state], mdp.pairs)
        old, value = value, np.zeros(mdp.states)
        value[mdp.acted_from] = np.maximum.reduceat(q, mdp.first_pair[:-1][mdp.acted_from])
        if (error := np.abs(value - old).max()) <= 1e-13 * np.abs(value).max():
            value[~mdp.acted_from] = np.nan
            return Solution(q, value, greedy(mdp, q, gamma), sweep + 1, float(error))
    raise DataError("The values did not converge.")
