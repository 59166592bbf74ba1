"""Batch replay for the double methods: each half of the log bootstraps from the other's table."""

import dataclasses

import numpy as np

from tdoffline.core.arrays import Flags, Floats, offsets, ratio, sum_by
from tdoffline.core.counts import Counts
from tdoffline.core.mdp import MDP
from tdoffline.learning.batch import Equation
from tdoffline.learning.fit import Fit
from tdoffline.learning.methods import Target

# Two tables that choose for each other need not have a fixed point: a state's choice can go round
# in circles. It is then held after this many changes.
_MOST_CHANGES = 6


def double_prediction(whole: Equation, second: Flags, target: Target, policy: Floats) -> Fit:
    """Double Sarsa and Double Expected Sarsa, whose two tables solve one linear system."""
    twins = twinned(whole.counts, second)
    return Fit(_mean(Equation.of(twins, whole.gamma, target, np.tile(policy, 2)).solve().q), True)


def double_control(whole: Equation, second: Flags) -> Fit:
    """Double Q-learning, by policy iteration in which each table takes the other's best actions."""
    twins = twinned(whole.counts, second)
    equation = Equation.of(twins, whole.gamma, Target.GREEDY, twins.behavior)
    policy = np.tile(whole.solve().policy, 2)
    changes = np.zeros(twins.mdp.states, np.int64)
    while True:
        q = equation.following(policy).solve().q
        wanted = np.concatenate([whole.greedy(table) for table in np.split(q, 2)[::-1]])
        differs = sum_by(twins.mdp.state, wanted != policy, twins.mdp.states) > 0
        changing = differs & (changes < _MOST_CHANGES)
        if not changing.any():
            break
        changes += changing
        policy = np.where(changing[twins.mdp.state], wanted, policy)
    held = np.count_nonzero(np.logical_or(*np.split(differs, 2)))
    note = (
        f"In {held:,} states the two tables never agree on an action, so one choice was held. "
        "The log cannot tell the best actions there apart."
    )
    return Fit(_mean(q), converged=not held, notes=(note,) if held else ())


def twinned(counts: Counts, second: Flags) -> Counts:
    """Every state and pair twice, once for each half. A half's outcomes lead to the other's states.

    A pair that only one half holds has that half's outcomes in both, and so one value.
    """
    mdp = counts.mdp
    shares = []
    for own in (~second, second):
        holds = np.bincount(mdp.pair[own], minlength=mdp.pairs) > 0
        shares.append(np.flatnonzero(own | ~holds[mdp.pair]))
    outcome = np.concatenate(shares)
    pair = np.concatenate([mdp.pair[shares[0]], mdp.pair[shares[1]] + mdp.pairs])
    probability = mdp.probability[outcome]
    both = MDP(
        first_pair=np.append(mdp.first_pair[:-1], mdp.first_pair + mdp.pairs),
        action=np.tile(mdp.action, 2),
        first_outcome=offsets(pair, 2 * mdp.pairs),
        probability=probability / sum_by(pair, probability, 2 * mdp.pairs)[pair],
        reward=mdp.reward[outcome],
        next_state=(mdp.next_state + np.int32(mdp.states) * ~second)[outcome],
        terminated=mdp.terminated[outcome],
    )
    count, next_action = counts.count[outcome], counts.next_action[outcome]
    return dataclasses.replace(counts, mdp=both, count=count, next_action=next_action)


def _mean(q: Floats) -> Floats:
    tables = q.reshape(2, -1)
    return ratio(np.nansum(tables, axis=0), np.isfinite(tables).sum(axis=0), np.nan)
