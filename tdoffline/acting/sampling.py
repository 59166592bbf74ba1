"""One step of an agent in an environment: the parts that collecting and online control share.

A step fills one row. The environment writes its answer, the agent picks the next pair, and
`close_row` writes the rest and moves on. Chance comes in as numbers drawn evenly from [0, 1).
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tdoffline.core.arrays import Flags, Floats, Ids, Longs
from tdoffline.core.hints import unsigned
from tdoffline.envs.environment import Environment

EPISODE, STEP, ALL_STEPS, STATE, PAIR = range(5)
NO_PAIR = -1
DRAWS_PER_STEP, DRAWS_PER_START = 2, 2
_NO_LIMIT = 2**62


class Rows(NamedTuple):
    """A stretch of the log, in ids. `next_action` is -1 where the row terminated."""

    episode: Longs
    step: Longs
    state: Ids
    action: Ids
    reward: Floats
    next_state: Ids
    next_action: Ids
    terminated: Flags
    truncated: Flags
    action_prob: Floats

    @classmethod
    def empty(cls, length: int) -> "Rows":
        kinds = ("i8", "i8", "i4", "i4", "f8", "i4", "i4", "?", "?", "f8")
        return cls._make(np.empty(length, kind) for kind in kinds)

    @classmethod
    def joined(cls, stretches: Iterable["Rows"]) -> "Rows":
        return cls._make(map(np.concatenate, zip(*stretches, strict=True)))

    def between(self, first: int, stop: int) -> "Rows":
        return Rows._make(column[first:stop] for column in self)

    def ends(self) -> Longs:
        """One past the last row of each episode that ends here."""
        return np.flatnonzero(self.terminated | self.truncated) + 1


class Luck(NamedTuple):
    """Uniform `draws`, used in turn, and a standard normal for each row if rewards are noisy."""

    draws: Floats
    noise: Floats


class Dynamics(NamedTuple):
    """The outcomes of an MDP and its start, with probabilities as `lower_edges`."""

    first_outcome: Longs
    edges: Floats
    reward: Floats
    spread: Floats
    next_state: Ids
    terminated: Flags
    start_edges: Floats

    @classmethod
    def of(cls, env: Environment) -> "Dynamics":
        mdp = env.mdp
        edges = lower_edges(mdp.probability, mdp.first_outcome)
        start = lower_edges(env.start, np.array([0, mdp.states]))
        outcomes = (mdp.reward, env.reward_spread, mdp.next_state, mdp.terminated)
        return cls(mdp.first_outcome, edges, *outcomes, start)


class Walk(NamedTuple):
    """Where the agent is. `at` holds its counters, its STATE and the PAIR it will take next."""

    first_pair: Longs
    action: Ids
    max_steps: int
    steps: int
    episodes: int
    at: Longs
    action_prob: Floats

    @classmethod
    def of(cls, env: Environment, steps: int | None, episodes: int | None) -> "Walk":
        limits = (min(limit or _NO_LIMIT, _NO_LIMIT) for limit in (env.max_steps, steps, episodes))
        at = np.array([0, 0, 0, 0, NO_PAIR])
        return cls._make((env.mdp.first_pair, env.mdp.action, *limits, at, np.zeros(1)))


def lower_edges(probability: Floats, first: Longs) -> Floats:
    """Lay each group's probabilities end to end over [0, 1), and say where each one begins."""
    before = np.concatenate([[0.0], np.cumsum(probability)])
    sizes, totals = np.diff(first), np.diff(before[first])
    edges: Floats = before[:-1] - np.repeat(before[first[:-1]], sizes)
    edges /= np.repeat(totals, sizes)
    return edges


def pick(edges: Floats, first: int, stop: int, draw: float) -> int:
    """The last of `first:stop` whose edge is at most `draw`.

    This is a bisection that first tries where even chances would put the answer. The processor
    runs ahead on that guess, whereas it mispredicts half of the bisection's branches.
    """
    guess = first + int(draw * (stop - first))
    if edges[unsigned(guess)] <= draw and (guess + 1 == stop or draw < edges[unsigned(guess + 1)]):
        return guess
    while stop - first > 1:
        middle = (first + stop) >> 1
        if edges[unsigned(middle)] <= draw:
            first = middle
        else:
            stop = middle
    return first


def is_over(walk: Walk) -> bool:
    over: bool = walk.at[ALL_STEPS] == walk.steps or walk.at[EPISODE] == walk.episodes
    return over


def goes_on(walk: Walk, luck: Luck, used: int) -> bool:
    """Whether another step is wanted, and enough draws are left for it."""
    return used + DRAWS_PER_START + DRAWS_PER_STEP <= len(luck.draws) and not is_over(walk)


def sample_start(world: Dynamics, draw: float) -> int:
    return pick(world.start_edges, 0, len(world.start_edges), draw)


def sample_outcome(world: Dynamics, pair: int, rows: Rows, row: int, draw: float) -> int:
    """Write the environment's answer to `pair` in the row, and return which outcome it was."""
    first, stop = world.first_outcome[unsigned(pair)], world.first_outcome[unsigned(pair + 1)]
    outcome = unsigned(pick(world.edges, first, stop, draw))
    rows.reward[row] = world.reward[outcome]
    rows.next_state[row] = world.next_state[outcome]
    rows.terminated[row] = world.terminated[outcome]
    rows.truncated[row] = False
    return outcome


def add_noise(world: Dynamics, outcome: int, luck: Luck, rows: Rows, row: int) -> None:
    if len(luck.noise):
        rows.reward[row] += world.spread[outcome] * luck.noise[row]


def open_row(walk: Walk, rows: Rows, row: int) -> None:
    """Write what the agent did, and cut the episode off if this step reaches a limit."""
    at = walk.at
    rows.episode[row] = at[EPISODE]
    rows.step[row] = at[STEP]
    rows.state[row] = at[STATE]
    rows.action[row] = walk.action[unsigned(at[PAIR])]
    rows.action_prob[row] = walk.action_prob[0]
    at_limit = at[STEP] + 1 == walk.max_steps or at[ALL_STEPS] + 1 == walk.steps
    rows.truncated[row] = (rows.truncated[row] or at_limit) and not rows.terminated[row]


def take(walk: Walk, state: int, pair: int, probability: float) -> None:
    """Settle on the pair to take next."""
    walk.at[STATE] = state
    walk.at[PAIR] = pair
    walk.action_prob[0] = probability


def close_row(walk: Walk, rows: Rows, row: int) -> None:
    """Write the next action, which `take` has settled unless the row terminated, and move on."""
    at = walk.at
    rows.next_action[row] = -1 if rows.terminated[row] else walk.action[unsigned(at[PAIR])]
    at[STEP] += 1
    at[ALL_STEPS] += 1
    if rows.terminated[row] or rows.truncated[row]:
        at[EPISODE] += 1
        at[STEP] = 0
        at[PAIR] = NO_PAIR
