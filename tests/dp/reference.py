"""Slow, dense answers for tiny MDPs, and a strategy that draws such MDPs."""

import itertools

import numpy as np
from hypothesis import strategies as st

from tests.dp.problems import listed


@st.composite
def tiny_mdps(draw):
    """Many zeros and few ends, so that ties and every kind of cycle are common."""
    states = draw(st.integers(1, 4))
    reward = st.sampled_from([0, 0, 0, -1, -1, 1, -2, 0.5])
    outcome = st.tuples(st.integers(1, 3), reward, st.sampled_from([*range(states), None]))
    state = st.lists(st.lists(outcome, min_size=1, max_size=2), min_size=1, max_size=3)
    return listed(draw(st.lists(state, min_size=states, max_size=states)))


def dense_chain(mdp, policy):
    moves, source = np.zeros((mdp.states, mdp.states)), mdp.state[mdp.pair]
    chance = policy[mdp.pair] * mdp.probability
    np.add.at(moves, (source, mdp.next_state), chance * ~mdp.terminated)
    return moves, np.bincount(source, chance * mdp.reward, mdp.states).round(12)


def policy_values(mdp, policy, gamma):
    """Infinity on a gaining cycle; NaN in reach of any cycle that pays something."""
    moves, reward = dense_chain(mdp, policy)
    eye = np.eye(mdp.states)
    if gamma < 1:
        return np.linalg.solve(eye - gamma * moves, reward)
    reach = np.linalg.matrix_power(eye + moves, mdp.states) > 0
    recurs = np.array(
        [reach[r, s].all() and moves[r].sum(1).min() > 1 - 1e-9 for s, r in enumerate(reach)]
    )
    value = np.linalg.solve(eye - moves * ~recurs[:, None], reward * ~recurs)
    value[reach[:, recurs & (reward != 0)].any(1)] = np.nan
    gain = np.linalg.matrix_power((eye + moves) / 2, 2**12) @ reward
    value[recurs & (gain > 1e-8)] = np.inf
    return value


def optimal_values(mdp, gamma):
    """The best of every deterministic policy."""
    choices = itertools.product(*map(range, mdp.first_pair[:-1], mdp.first_pair[1:]))
    policies = (np.bincount(choice, minlength=mdp.pairs) for choice in choices)
    return np.fmax.reduce([policy_values(mdp, policy, gamma) for policy in policies])


def one_step_ahead(mdp, value, gamma):
    ahead = np.where(mdp.terminated, 0, value[mdp.next_state])
    return np.bincount(mdp.pair, mdp.probability * (mdp.reward + gamma * ahead))
