"""An agent that follows a fixed policy."""

from typing import NamedTuple

from tdoffline.acting.rollouts import Agent
from tdoffline.acting.sampling import (
    DRAWS_PER_START,
    DRAWS_PER_STEP,
    NO_PAIR,
    PAIR,
    Dynamics,
    Luck,
    Rows,
    Walk,
    add_noise,
    close_row,
    goes_on,
    lower_edges,
    open_row,
    pick,
    sample_outcome,
    sample_start,
    take,
)
from tdoffline.core.arrays import Floats
from tdoffline.core.hints import prefetch, unsigned
from tdoffline.core.jit import kernel
from tdoffline.core.mdp import MDP

_CACHED_OUTCOMES = 100_000


class Habit(NamedTuple):
    """A policy with an element per pair, which sums to 1 in every state that has pairs."""

    probability: Floats
    edges: Floats

    @classmethod
    def of(cls, mdp: MDP, policy: Floats) -> "Habit":
        return cls(policy, lower_edges(policy, mdp.first_pair))


def follower(mdp: MDP, policy: Floats) -> Agent[Habit]:
    return Agent(Habit.of(mdp, policy), follow, _respond, _run)


def follow(habit: Habit, walk: Walk, state: int, draw: float) -> None:
    first, stop = walk.first_pair[unsigned(state)], walk.first_pair[unsigned(state + 1)]
    pair = pick(habit.edges, first, stop, draw)
    take(walk, state, pair, habit.probability[unsigned(pair)])


def _respond(habit: Habit, walk: Walk, rows: Rows, row: int, draw: float) -> None:
    open_row(walk, rows, row)
    if not rows.terminated[row]:
        follow(habit, walk, rows.next_state[row], draw)
    close_row(walk, rows, row)


def _anticipate(habit: Habit, world: Dynamics, state: int, draw: float) -> None:
    """A large MDP waits for memory, one lookup after another. Guess them all, and load at once."""
    pairs = len(habit.edges)
    pair = int((state + draw) * (pairs / len(world.start_edges)))
    outcome = int((pair + 0.5) * (len(world.edges) / pairs))
    prefetch(habit.edges, pair)
    prefetch(habit.probability, pair)
    prefetch(world.first_outcome, pair)
    prefetch(world.edges, outcome)
    prefetch(world.reward, outcome)
    prefetch(world.next_state, outcome)
    prefetch(world.terminated, outcome)


@kernel
def _run(habit: Habit, world: Dynamics, walk: Walk, luck: Luck, rows: Rows) -> int:
    row, used, draws = 0, 0, luck.draws
    while goes_on(walk, luck, used):
        if walk.at[PAIR] == NO_PAIR:
            follow(habit, walk, sample_start(world, draws[used]), draws[used + 1])
            used += DRAWS_PER_START
        outcome = sample_outcome(world, walk.at[PAIR], rows, row, draws[used])
        add_noise(world, outcome, luck, rows, row)
        if len(world.edges) > _CACHED_OUTCOMES:
            _anticipate(habit, world, rows.next_state[row], draws[used + 1])
        _respond(habit, walk, rows, row, draws[used + 1])
        row, used = row + 1, used + DRAWS_PER_STEP
    return row
