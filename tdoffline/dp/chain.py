"""The Markov chain that a policy makes of an MDP, as the linear system A v = reward.

A = I - gamma P is held as the weights of moves to *other* states, and the `leak`: the share that
is discounted or terminates. Then (A v)[s] = leak[s] v[s] + sum of weight * (v[s] - v[target]),
which stays accurate when the leak is tiny, where v - gamma P v would cancel to noise.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tdoffline.core.arrays import Flags, Floats, Ids, Longs, offsets, owners, sum_by
from tdoffline.core.hints import prefetch, unsigned
from tdoffline.core.jit import kernel
from tdoffline.core.sorting import stable_order
from tdoffline.dp.backup import STOP, Table, net, over_states


class Chain(NamedTuple):
    """State `s` has the moves `first[s]:first[s + 1]`. `diagonal` is leak plus weights.

    An outcome that ends or stays keeps its place, as a move of weight 0 to the state itself.
    """

    first: Longs
    target: Ids
    weight: Floats
    leak: Floats
    diagonal: Floats
    reward: Floats


class _Mixture(NamedTuple):
    """State `s` takes the pairs `pair[first[s]:first[s + 1]]`, each with its `share`."""

    first: Longs
    pair: Longs
    share: Floats


def of_choice(table: Table, choice: Longs) -> Chain:
    """The chain of a deterministic policy."""
    acts = choice != STOP
    first = np.zeros(len(choice) + 1, np.int64)
    np.cumsum(acts, out=first[1:])
    return _mix(table, _Mixture(first, choice[acts], np.ones(first[-1])))


def of_policy(table: Table, policy: Floats) -> Chain:
    """The chain of a stochastic policy. A state in which it takes no action stops."""
    pair = np.flatnonzero(policy > 0)
    return _mix(table, _Mixture(np.searchsorted(pair, table.first_pair), pair, policy[pair]))


def within(chain: Chain, kept: Flags) -> Chain:
    """The chain that stops, without reward, in every state that is not `kept`."""
    source = owners(chain.first)
    moves = kept[source]
    first = offsets(source[moves], len(kept))
    leak, diagonal = np.where(kept, chain.leak, 1.0), np.where(kept, chain.diagonal, 1.0)
    reward = np.where(kept, chain.reward, 0.0)
    return Chain(first, chain.target[moves], chain.weight[moves], leak, diagonal, reward)


def transposed(chain: Chain, start: Floats) -> Chain:
    """The system whose solution is the expected discounted visits from `start`."""
    states = len(start)
    order = stable_order(chain.target)
    source = owners(chain.first)
    inflow, outflow = (sum_by(end, chain.weight, states) for end in (chain.target, source))
    leak = chain.leak + (outflow - inflow)
    first = offsets(chain.target, states)
    return Chain(first, source[order], chain.weight[order], leak, chain.diagonal, start)


def moves_matrix(chain: Chain) -> Any:
    """The weights as a SciPy matrix, with repeated moves added up."""
    from scipy.sparse import csr_array

    shape = len(chain.leak), len(chain.leak)
    moves = csr_array((chain.weight, chain.target, chain.first.astype(np.int32)), shape, copy=True)
    moves.sum_duplicates()
    moves.eliminate_zeros()
    return moves


def components(moves: Any) -> Ids:
    """The strongly connected component of each state, numbered after all that it leads to."""
    from scipy.sparse.csgraph import connected_components

    label: Ids = connected_components(moves, connection="strong")[1]
    return label


def product(chain: Chain, value: Floats) -> Floats:
    """A v."""
    result = np.empty(len(value))
    _multiply(chain, value, result)
    return result


@kernel
def sweep(chain: Chain, value: Floats, order: Ids) -> None:
    """One Gauss-Seidel sweep towards the solution, visiting the states in `order`."""
    for i in range(len(order)):
        state = unsigned(order[i])
        total = chain.reward[state]
        for move in range(chain.first[state], chain.first[unsigned(order[i] + 1)]):
            total += chain.weight[unsigned(move)] * value[unsigned(chain.target[unsigned(move)])]
        value[state] = total / chain.diagonal[state]


@kernel
def _multiply(chain: Chain, value: Floats, result: Floats) -> None:
    for state in range(len(value)):
        total = chain.leak[state] * value[state]
        for move in range(chain.first[state], chain.first[state + 1]):
            drop = value[state] - value[unsigned(chain.target[unsigned(move)])]
            total += chain.weight[unsigned(move)] * drop
        result[state] = total


def _mix(table: Table, mixture: _Mixture) -> Chain:
    states, first = len(mixture.first) - 1, np.zeros_like(mixture.first)
    moves = _count_moves(table.first_outcome, mixture, first)
    per_state = (np.empty(states) for _ in range(3))
    chain = Chain(first, np.empty(moves, np.int32), np.empty(moves), *per_state)
    over_states(partial(_fill, table, mixture, chain), states, moves)
    return chain


@kernel
def _count_moves(first_outcome: Longs, mixture: _Mixture, first: Longs) -> int:
    moves = 0
    for state in range(len(first) - 1):
        for i in range(mixture.first[state], mixture.first[state + 1]):
            moves += first_outcome[mixture.pair[i] + 1] - first_outcome[mixture.pair[i]]
        first[state + 1] = moves
    return moves


@kernel
def _fill(table: Table, mixture: _Mixture, chain: Chain, first: int, stop: int) -> None:
    for state in range(first, stop):
        move, reward, gross, moved = chain.first[state], 0.0, 0.0, 0.0
        leak = 1.0 if mixture.first[state] == mixture.first[state + 1] else 0.0
        for i in range(mixture.first[state], mixture.first[state + 1]):
            _prefetch_pairs(table, mixture.pair, i)
            pair, share = mixture.pair[i], mixture.share[i]
            reward += share * table.reward[pair]
            gross += share * abs(table.reward[pair])
            leak += share * (1 - table.gamma + table.gamma * table.ending[pair])
            for outcome in range(table.first_outcome[pair], table.first_outcome[pair + 1]):
                o = unsigned(outcome)
                target = state if table.terminated[o] else table.next_state[o]
                weight = 0.0 if target == state else share * table.gamma * table.probability[o]
                chain.target[unsigned(move)], chain.weight[unsigned(move)] = target, weight
                moved += weight
                move += 1
        chain.reward[state] = net(reward, gross)
        chain.leak[state] = leak
        chain.diagonal[state] = leak + moved


def _prefetch_pairs(table: Table, pairs: Longs, i: int) -> None:
    """A policy's rows lie too far apart for the processor to see them coming."""
    if i + 32 < len(pairs):
        prefetch(table.first_outcome, pairs[i + 32])
        prefetch(table.reward, pairs[i + 32])
        prefetch(table.ending, pairs[i + 32])
        outcome = table.first_outcome[pairs[i + 16]]
        prefetch(table.probability, outcome)
        prefetch(table.next_state, outcome)
        prefetch(table.terminated, outcome)
