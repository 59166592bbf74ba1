"""The values of a given policy, and where it spends its time."""

import numpy as np

from tdoffline.core.arrays import Floats, sum_by
from tdoffline.core.errors import DataError
from tdoffline.core.mdp import MDP
from tdoffline.dp.solution import Solution


def evaluate(mdp: MDP, policy: Floats, gamma: float) -> Solution:
    """The values of a stochastic policy, with q for every pair."""
    value = np.zeros(mdp.states)
    weight = gamma * mdp.probability * ~mdp.terminated
    for sweep in range(100_000):
        q = mdp.expected_reward + sum_by(mdp.pair, weight * value[mdp.next_state], mdp.pairs)
        old, value = value, sum_by(mdp.state, policy * q, mdp.states)
        if (error := np.abs(value - old).max()) <= 1e-13 * np.abs(value).max():
            value[~mdp.acted_from] = np.nan
            return Solution(q, value, policy, sweep + 1, float(error))
    raise DataError("The values did not converge.")


def occupancy(mdp: MDP, policy: Floats, start: Floats, gamma: float) -> Floats:
    """The expected discounted visits to each state."""
    weight = gamma * policy[mdp.pair] * mdp.probability * ~mdp.terminated
    source, visits = mdp.state[mdp.pair], start
    for _ in range(100_000):
        old, visits = visits, start + sum_by(mdp.next_state, weight * visits[source], mdp.states)
        if np.abs(visits - old).max() <= 1e-13 * visits.max():
            return visits
    raise DataError("The visits did not converge.")
