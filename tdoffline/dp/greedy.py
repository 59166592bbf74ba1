"""The greedy policy."""

import numpy as np

from tdoffline.core.arrays import Floats, sum_by
from tdoffline.core.mdp import MDP


def greedy(mdp: MDP, q: Floats, gamma: float) -> Floats:
    """A best action in each state: one that moves towards an end, then the lowest."""
    q = np.where(np.isnan(q), -1e300, q)
    best = np.full(mdp.states, -np.inf)
    np.maximum.at(best, mdp.state, q)
    tied = q >= (best - 1e-9 * np.abs(best))[mdp.state]
    chosen = np.full(mdp.states, mdp.pairs)
    while True:
        done = chosen < mdp.pairs
        near = sum_by(mdp.pair, mdp.terminated | done[mdp.next_state], mdp.pairs) > 0
        new = np.flatnonzero(near & tied & ~done[mdp.state])
        if not len(new):
            break
        np.minimum.at(chosen, mdp.state[new], new)
    new = np.flatnonzero(tied & ~done[mdp.state])
    np.minimum.at(chosen, mdp.state[new], new)
    policy = np.zeros(mdp.pairs)
    policy[chosen[mdp.acted_from]] = 1
    return policy
