"""What to do where a log leads to something that it never acts from.

Control must not be drawn there, so it gives such states the worst value that the rewards allow.
Evaluation must not be dragged towards 0, so it leaves out the rows that lead there.
"""

import dataclasses

import numpy as np

from tdoffline.core.arrays import Flags, Floats, Ids, Longs, offsets, sum_by
from tdoffline.core.counts import Counts
from tdoffline.core.errors import DataError
from tdoffline.core.jit import kernel
from tdoffline.core.mdp import MDP
from tdoffline.core.sorting import stable_order

MOST_DENSE_PAIRS = 100_000_000


def floor_value(counts: Counts, gamma: float) -> float:
    """What control takes an unknown state to be worth."""
    return counts.least_reward * (len(counts.states) if gamma == 1 else 1 / (1 - gamma))


def with_floor(counts: Counts, gamma: float) -> MDP:
    """The counted MDP, in which a step to an unknown state pays the floor and leads to a sink.

    The sink is one more state and pair. It never ends, so that no tie is broken towards it.
    """
    mdp, unknown = counts.mdp, counts.to_unknown
    if not unknown.any():
        return mdp
    return MDP(
        first_pair=np.append(mdp.first_pair, mdp.pairs + 1),
        action=np.append(mdp.action, np.int32(0)),
        first_outcome=np.append(mdp.first_outcome, len(unknown) + 1),
        probability=np.append(mdp.probability, 1.0),
        reward=np.append(mdp.reward + unknown * (gamma * floor_value(counts, gamma)), 0.0),
        next_state=np.append(np.where(unknown, mdp.states, mdp.next_state), np.int32(mdp.states)),
        terminated=np.append(mdp.terminated, False),
    )


def usable_outcomes(mdp: MDP, policy: Floats) -> Flags:
    """The outcomes that are left after repeatedly dropping those that lead to no value.

    A state has no value once none of the pairs that `policy` takes there has an outcome left.
    """
    usable = np.ones(len(mdp.terminated), np.bool_)
    choices = np.bincount(mdp.state[policy > 0], minlength=mdp.states)
    if (mdp.terminated | (choices > 0)[mdp.next_state]).all():
        return usable
    target = np.where(mdp.terminated, np.int32(mdp.states), mdp.next_state)
    into = stable_order(target), offsets(target, mdp.states + 1)
    left = np.diff(mdp.first_outcome)
    stack = np.empty(mdp.states, np.int32)
    _drop(*into, mdp.pair, mdp.state, policy, left, choices, stack, usable)
    return usable


@kernel
def _drop(
    incoming: Ids,
    first_incoming: Longs,
    pair_of: Ids,
    state_of: Ids,
    policy: Floats,
    outcomes_left: Longs,
    choices_left: Longs,
    stack: Ids,
    usable: Flags,
) -> None:
    """A work list, since sweeping would take a pass per step of a long dead-end path."""
    top = 0
    for state in range(len(stack)):
        if choices_left[state] == 0:
            stack[top] = state
            top += 1
    while top:
        top -= 1
        state = stack[top]
        for k in range(first_incoming[state], first_incoming[state + 1]):
            usable[incoming[k]] = False
            pair = pair_of[incoming[k]]
            outcomes_left[pair] -= 1
            if outcomes_left[pair] == 0 and policy[pair] > 0:
                choices_left[state_of[pair]] -= 1
                if choices_left[state_of[pair]] == 0:
                    stack[top] = state_of[pair]
                    top += 1


def restricted(mdp: MDP, usable: Flags) -> tuple[MDP, Longs]:
    """The MDP of the `usable` outcomes alone, and which pairs it still has."""
    if usable.all():
        return mdp, np.arange(mdp.pairs)
    pair, probability = mdp.pair[usable], mdp.probability[usable]
    mass = sum_by(pair, probability, mdp.pairs)
    kept = np.flatnonzero(mass)
    smaller = MDP(
        first_pair=offsets(mdp.state[kept], mdp.states),
        action=mdp.action[kept],
        first_outcome=np.append(offsets(pair, mdp.pairs)[kept], len(pair)),
        probability=probability / mass[pair],
        reward=mdp.reward[usable],
        next_state=mdp.next_state[usable],
        terminated=mdp.terminated[usable],
    )
    return smaller, kept


def check_dense(states: int, actions: int) -> None:
    if states * actions > MOST_DENSE_PAIRS:
        raise DataError(
            f"--unlogged allow needs a table of {states:,} states x {actions:,} actions, and the "
            f"limit is {MOST_DENSE_PAIRS:,} entries. Leave it out to keep only the logged pairs."
        )


def with_unlogged(counts: Counts, value: float) -> tuple[Counts, Longs]:
    """Counts with every pair, and where the added outcomes went, as `np.insert` takes that.

    An unlogged pair ends at once with the reward `value`, so it keeps that value for ever.
    """
    mdp, width = counts.mdp, len(counts.actions)
    check_dense(mdp.states, width)
    sizes = np.zeros(mdp.states * width, np.int64)
    sizes[mdp.state.astype(np.int64) * width + mdp.action] = np.diff(mdp.first_outcome)
    missing = np.flatnonzero(sizes == 0)
    at = np.cumsum(sizes)[missing]
    dense = MDP(
        first_pair=np.arange(mdp.states + 1) * width,
        action=np.tile(np.arange(width, dtype=np.int32), mdp.states),
        first_outcome=np.append(0, np.cumsum(np.maximum(sizes, 1))),
        probability=np.insert(mdp.probability, at, 1.0),
        reward=np.insert(mdp.reward, at, value),
        next_state=np.insert(mdp.next_state, at, missing // width),
        terminated=np.insert(mdp.terminated, at, True),
    )
    count, next_action = np.insert(counts.count, at, 0.0), np.insert(counts.next_action, at, -1)
    return dataclasses.replace(counts, mdp=dense, count=count, next_action=next_action), at
