"""Two published ways to improve safely, to compare the default with."""

import dataclasses
import math

import numpy as np

from tdoffline.dp.backup import action_values, tabulate
from tdoffline.dp.control import optimize
from tdoffline.dp.solution import TOLERANCE, NotConverged, magnitude
from tdoffline.evaluation.improvement import Improvement, values_of
from tdoffline.evaluation.noise import Evidence

_ROUNDS = 10_000


def spibb(evidence: Evidence, min_count: int) -> Improvement:
    """Pairs with fewer than `min_count` rows keep their logged probability, and the best of the
    others takes the rest (Laroche, Trichelair and Tachet des Combes, 2019).
    """
    mdp, table = evidence.mdp, tabulate(evidence.mdp, evidence.gamma)
    trusted = evidence.visits >= min_count
    free = evidence.per_state(evidence.behavior * trusted)
    policy, value = evidence.behavior, np.zeros(mdp.states)
    for _ in range(_ROUNDS):
        value = values_of(table, policy, value)
        q = action_values(table, value)
        eligible = np.where(trusted, q, -np.inf)
        best = np.flatnonzero(trusted & (eligible == evidence.best(eligible)))
        best = best[np.diff(mdp.state[best], prepend=-1) > 0]
        greedy = np.where(trusted, 0.0, evidence.behavior)
        greedy[best] = free[mdp.state[best]]
        # Only a real gain switches a state: a tie at gamma 1 could close a loop.
        gains = evidence.per_state((greedy - policy) * q) > TOLERANCE * magnitude(value)
        if not gains.any():
            return Improvement(policy, q)
        policy = np.where(gains[mdp.state], greedy, policy)
    raise NotConverged


def pessimistic(evidence: Evidence, penalty: float) -> Improvement:
    """The optimal policy after each reward is lowered by `penalty` / sqrt(count) (Petrik,
    Ghavamzadeh and Chow, 2016). Its unit is the standard deviation of the log's TD targets.
    """
    mdp, table = evidence.mdp, tabulate(evidence.mdp, evidence.gamma)
    q, scatter = evidence.targets(values_of(table, evidence.behavior, np.zeros(mdp.states)))
    squares = scatter + evidence.visits * evidence.advantage(q) ** 2
    charge = penalty * math.sqrt(squares.sum() / evidence.visits.sum()) / np.sqrt(evidence.visits)
    found = optimize(dataclasses.replace(mdp, reward=mdp.reward - charge[mdp.pair]), evidence.gamma)
    chooses = evidence.per_state(found.policy) > 0
    return Improvement(np.where(chooses[mdp.state], found.policy, evidence.behavior), found.q)
