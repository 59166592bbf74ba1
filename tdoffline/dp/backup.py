"""Bellman backups over a whole MDP.

A deterministic policy is held as a `choice`: the pair that each state takes, or `STOP`, which is
worth 0. States without pairs stop, and at gamma 1 so may those that can idle for ever.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from tdoffline.core.arrays import Flags, Floats, Ids, Longs
from tdoffline.core.hints import prefetch, unsigned
from tdoffline.core.jit import kernel
from tdoffline.core.mdp import MDP
from tdoffline.core.rules import q_learning, td_target
from tdoffline.core.threads import ordered_map, thread_count

T = TypeVar("T")

STOP = -1
_LOOK_AHEAD = 48
_CANCELLED = 1e-12
_OUTCOMES_PER_TASK = 150_000


class Table(NamedTuple):
    """An MDP as kernels take it. Each pair has a mean `reward` and a chance of `ending`."""

    first_pair: Longs
    first_outcome: Longs
    probability: Floats
    next_state: Ids
    terminated: Flags
    reward: Floats
    ending: Floats
    gamma: float


class Estimate(NamedTuple):
    """A policy and its values, as far as they are known. `may_stop` marks where STOP is allowed."""

    choice: Longs
    value: Floats
    q: Floats
    may_stop: Flags


def tabulate(mdp: MDP, gamma: float) -> Table:
    """Prepare `mdp` for the kernels, without copying its outcomes."""
    outcomes = mdp.first_outcome, mdp.probability, mdp.next_state, mdp.terminated
    table = Table(mdp.first_pair, *outcomes, np.empty(mdp.pairs), np.empty(mdp.pairs), float(gamma))
    over_states(partial(_summarize, table, mdp.reward), mdp.states, len(mdp.reward))
    return table


def action_values(table: Table, value: Floats) -> Floats:
    """The q of every pair, one step ahead of `value`."""
    q = np.empty(len(table.reward))
    over_states(partial(_look_ahead, table, value, q), len(value), len(table.probability))
    return q


def improve(table: Table, estimate: Estimate, margin: Floats) -> float:
    """Fill in q, and switch each state that would gain over `margin`. Gives the largest gain."""
    work = partial(_improve, table, estimate, margin)
    return max(over_states(work, len(margin), len(table.probability)))


@kernel
def relax(table: Table, estimate: Estimate, margin: Floats, order: Ids) -> int:
    """One sweep of value iteration in place, so that news travels along `order` at once."""
    raised = 0
    for i in range(len(order)):
        state = order[i]
        best = _switch(table, estimate, state, margin[state])
        if best > estimate.value[state] + margin[state]:
            estimate.value[state] = best
            raised += 1
    return raised


def net(total: float, gross: float) -> float:
    """A sum whose terms have magnitudes adding to `gross`: 0 if only rounding is left of it."""
    return 0.0 if abs(total) < _CANCELLED * gross else total


def over_states(work: Callable[[int, int], T], states: int, outcomes: int) -> list[T]:
    """Run `work(first, stop)` on ranges of states, on threads if there are outcomes enough."""
    tasks = outcomes // _OUTCOMES_PER_TASK
    if tasks < 2:
        return [work(0, states)]
    tasks = min(tasks, thread_count())
    spans = pairwise(states * task // tasks for task in range(tasks + 1))
    return list(ordered_map(lambda span: work(*span), spans))


@kernel
def _summarize(table: Table, reward: Floats, first: int, stop: int) -> None:
    for pair in range(table.first_pair[first], table.first_pair[stop]):
        total = gross = ending = 0.0
        for outcome in range(table.first_outcome[pair], table.first_outcome[pair + 1]):
            o = unsigned(outcome)
            total += table.probability[o] * reward[o]
            gross += table.probability[o] * abs(reward[o])
            ending += table.probability[o] * table.terminated[o]
        table.reward[pair] = net(total, gross)
        table.ending[pair] = ending


@kernel
def _look_ahead(table: Table, value: Floats, q: Floats, first: int, stop: int) -> None:
    _back_up(table, value, q, table.first_pair[first], table.first_pair[stop])


@kernel
def _improve(table: Table, estimate: Estimate, margin: Floats, first: int, stop: int) -> float:
    gain = 0.0
    for state in range(first, stop):
        held = estimate.choice[state]
        best = _switch(table, estimate, state, margin[state])
        gain = max(gain, best - _worth(estimate.q, held))
    return gain


def _back_up(table: Table, value: Floats, q: Floats, first: int, stop: int) -> None:
    outcome, last = table.first_outcome[first], len(table.next_state) - 1
    for pair in range(first, stop):
        ahead, end = 0.0, table.first_outcome[unsigned(pair + 1)]
        while outcome < end:
            prefetch(value, table.next_state[unsigned(min(outcome + _LOOK_AHEAD, last))])
            o = unsigned(outcome)
            if not table.terminated[o]:
                ahead += table.probability[o] * value[unsigned(table.next_state[o])]
            outcome += 1
        q[unsigned(pair)] = td_target(table.reward[unsigned(pair)], table.gamma, ahead)


def _switch(table: Table, estimate: Estimate, state: int, margin: float) -> float:
    """Back up one state's pairs, take the best if it is clearly better, and give its worth."""
    first, stop = table.first_pair[state], table.first_pair[state + 1]
    if first == stop:
        return 0.0
    _back_up(table, estimate.value, estimate.q, first, stop)
    best = q_learning(estimate.q, first, stop)
    if estimate.may_stop[state]:
        best = max(best, 0.0)
    if best > _worth(estimate.q, estimate.choice[state]) + margin:
        while first < stop and estimate.q[first] < best:
            first += 1
        estimate.choice[state] = first if first < stop else STOP
    return best


def _worth(q: Floats, pair: int) -> float:
    worth: float = 0.0 if pair == STOP else q[pair]
    return worth
