"""Optimal values, and a policy that earns them."""

import contextlib
from collections.abc import Iterator

import numpy as np

from tdoffline.core.arrays import Flags, Floats, Ids, Longs
from tdoffline.core.mdp import MDP
from tdoffline.dp.backup import STOP, Estimate, Table, action_values, tabulate
from tdoffline.dp.chain import of_choice
from tdoffline.dp.cycles import (
    NOISE,
    idle_pairs,
    is_zero,
    recurrent_classes,
    refuse_gain,
    require_some_value,
    safe_pairs,
)
from tdoffline.dp.graph import graph_of, head_for, states_with
from tdoffline.dp.greedy import TIE, as_policy, greedy_choice, prefer, ties
from tdoffline.dp.iteration import Iteration
from tdoffline.dp.linear import DENSE_STATES
from tdoffline.dp.prediction import evaluate, evaluate_from
from tdoffline.dp.solution import TOLERANCE, EndlessReward, NotConverged, Solution, magnitude

_NARROW_TIE = 1e-13
_NEARLY_ONE = 0.9999


def optimize(mdp: MDP, gamma: float) -> Solution:
    """The optimal values, and a deterministic greedy policy."""
    if not mdp.pairs:
        return evaluate(mdp, np.zeros(0), gamma)
    table = tabulate(mdp, gamma)
    found = _discounted(mdp, table) if gamma < 1 else _undiscounted(mdp, table)
    choice = next(c for c in _candidates(table, found.estimate) if _earns(table, c, found.estimate))
    value = np.where(mdp.acted_from, found.estimate.value, np.nan)
    return Solution(
        found.estimate.q, value, as_policy(choice, mdp.pairs), found.sweeps, found.error
    )


def _discounted(mdp: MDP, table: Table) -> Iteration:
    if mdp.states <= DENSE_STATES:  # Only here does a search for the ends cost less than a round.
        myopic = greedy_choice(table, table.reward, TIE)
    else:
        *_, myopic = ties(table, table.reward, TIE)
    found = _starting(table, myopic, ~mdp.acted_from)
    if not found.run_quickly():
        graph = graph_of(table, np.ones(mdp.pairs, np.bool_))
        best_paid = (table.reward == table.reward.max()).astype(np.float64)
        choice, distance = head_for(table, graph, table.ending if table.ending.any() else best_paid)
        found.estimate.choice[:] = prefer(choice, found.estimate.choice)
        found.run(_nearest_first(distance))
    return found


def _undiscounted(mdp: MDP, table: Table) -> Iteration:
    """The best policy among those that are sure to end, where idling counts as an end.

    Doomed states may stop too, and the others keep away from them. That gives them values only
    for the while, so that a gaining cycle among them is found.
    """
    graph = graph_of(table, np.ones(mdp.pairs, np.bool_))
    idle = idle_pairs(table, graph.allowed)
    graph = graph._replace(allowed=safe_pairs(table, graph, idle))
    valued = states_with(graph, graph.allowed)
    may_stop = states_with(graph, idle) | ~valued

    to_end, distance = head_for(table, graph, table.ending)
    to_idle, idle_distance = head_for(table, graph, idle.astype(np.float64))
    choice = prefer(to_end, np.where(may_stop, STOP, to_idle))
    reward = np.where(is_zero(table.reward) & (table.ending == 0), 0.0, table.reward)
    reward[~graph.allowed & valued[graph.state]] = -np.inf
    found = _starting(table._replace(reward=reward), choice, may_stop)
    try:
        found.run(_nearest_first(np.where(to_end == STOP, idle_distance, distance)))
    except NotConverged:
        # On the way to a gaining cycle, policies can come to last too long to evaluate.
        patient = _discounted(mdp, table._replace(gamma=_NEARLY_ONE)).estimate.choice
        chain = of_choice(table, patient)
        refuse_gain(chain, recurrent_classes(chain))
        raise

    found.estimate.value[~valued & mdp.acted_from] = np.nan
    require_some_value(found.estimate.value[mdp.acted_from])
    found.estimate.q[:] = action_values(table, found.estimate.value)
    return found


def _starting(table: Table, choice: Longs, may_stop: Flags) -> Iteration:
    value, q = np.zeros(len(choice)), np.empty(len(table.reward))
    return Iteration(table, Estimate(choice, value, q, may_stop))


def _nearest_first(distance: Ids) -> Ids:
    return np.argsort(distance, kind="stable").astype(np.int32)


def _candidates(table: Table, optimum: Estimate) -> Iterator[Longs]:
    """Near ties can add up over a long episode. Then they are drawn ever more narrowly."""
    yield greedy_choice(table, optimum.q, TIE)
    narrow = greedy_choice(table, optimum.q, _NARROW_TIE)
    yield narrow
    yield prefer(optimum.choice, narrow)
    raise NotConverged


def _earns(table: Table, choice: Longs, optimum: Estimate) -> bool:
    """Whether following `choice` gives the optimal values."""
    if np.array_equal(choice, optimum.choice):
        return True
    valued = ~np.isnan(optimum.value)
    allowed: Floats = TOLERANCE * magnitude(optimum.value) + NOISE
    if table.gamma < 1:
        loss = optimum.value - np.where(choice == STOP, 0.0, optimum.q[choice])
        if (loss <= allowed * (1 - table.gamma)).all():
            return True
    policy = as_policy(np.where(valued, choice, STOP), len(optimum.q))
    with contextlib.suppress(NotConverged, EndlessReward):
        earned = evaluate_from(table, policy, np.where(valued, optimum.value, 0.0)).value
        return bool((earned >= optimum.value - allowed)[valued].all())
    return False
