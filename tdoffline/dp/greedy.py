"""The greedy policy. Among tied actions it takes one that moves towards an end, then the lowest.

At gamma 1 this is more than tidiness: waiting ties with the action that collects the reward, and a
policy that always waits earns nothing.
"""

import numpy as np

from tdoffline.core.arrays import Flags, Floats, Longs
from tdoffline.core.jit import kernel
from tdoffline.core.mdp import MDP
from tdoffline.dp.backup import STOP, Table, tabulate
from tdoffline.dp.cycles import NOISE, idle_pairs
from tdoffline.dp.graph import graph_of, head_for
from tdoffline.dp.solution import magnitude

TIE = 1e-10


def greedy(mdp: MDP, q: Floats, gamma: float) -> Floats:
    """Probability 1 for a best pair of each state, and 0 for the others. NaN counts as worst."""
    return as_policy(greedy_choice(tabulate(mdp, gamma), q, TIE), mdp.pairs)


def greedy_choice(table: Table, q: Floats, tie: float) -> Longs:
    """Each state's best pair, where those within `tie` of the best, relatively, are tied."""
    best, margin, tied, choice = ties(table, q, tie)
    if np.count_nonzero(tied) == np.count_nonzero(choice != STOP):
        return choice

    if table.gamma < 1 and not table.ending.any():
        return choice
    graph = graph_of(table, tied)
    if table.gamma == 1:  # Where no end is in reach, the values are earned on the way to idling.
        idle = idle_pairs(table, tied & (np.abs(best) <= margin)[graph.state])
        choice = prefer(head_for(table, graph, idle.astype(np.float64))[0], choice)
    return prefer(head_for(table, graph, table.ending)[0], choice)


def ties(table: Table, q: Floats, tie: float) -> tuple[Floats, Floats, Flags, Longs]:
    """Each state's best q and the margin around it, the pairs within that, and the lowest."""
    q = np.ascontiguousarray(q, np.float64)
    best = np.full(len(table.first_pair) - 1, -np.inf)
    _find_best(table.first_pair, q, best)
    margin = np.where(np.isfinite(best), tie * magnitude(best) + NOISE, 0.0)
    tied, lowest = np.empty(len(q), np.bool_), np.full(len(best), STOP, np.int64)
    _mark_ties(table.first_pair, q, best - margin, tied, lowest)
    return best, margin, tied, lowest


def prefer(choice: Longs, otherwise: Longs) -> Longs:
    """`choice`, but `otherwise` where it stops."""
    return np.where(choice == STOP, otherwise, choice)


def as_policy(choice: Longs, pairs: int) -> Floats:
    """A choice as a probability for each pair."""
    policy = np.zeros(pairs)
    policy[choice[choice != STOP]] = 1.0
    return policy


@kernel
def _find_best(first_pair: Longs, q: Floats, best: Floats) -> None:
    """Unlike the maximum in `q_learning`, this passes over NaN."""
    for state in range(len(best)):
        most = best[state]
        for pair in range(first_pair[state], first_pair[state + 1]):
            most = q[pair] if q[pair] > most else most
        best[state] = most


@kernel
def _mark_ties(first_pair: Longs, q: Floats, enough: Floats, tied: Flags, lowest: Longs) -> None:
    for state in range(len(enough)):
        found, hopeless = STOP, enough[state] == -np.inf
        for pair in range(first_pair[state + 1] - 1, first_pair[state] - 1, -1):
            tied[pair] = (q[pair] >= enough[state]) | hopeless
            found = pair if tied[pair] else found
        lowest[state] = found
