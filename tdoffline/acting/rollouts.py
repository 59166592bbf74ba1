"""An agent acting in an environment, as a stream of rows.

There is one walk and one stream of random numbers, so the rows depend on the seed alone, and a
longer run begins with the rows of a shorter one. Other cores are left to encode the file, which is
the greater part of the work.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np

from tdoffline.acting.sampling import (
    DRAWS_PER_START,
    DRAWS_PER_STEP,
    NO_PAIR,
    PAIR,
    Dynamics,
    Luck,
    Rows,
    Walk,
    goes_on,
    is_over,
)
from tdoffline.core.errors import UsageError, check_at_least
from tdoffline.core.progress import progress
from tdoffline.envs.environment import Environment, Simulator

Mind = TypeVar("Mind")
DEFAULT_STEPS = 100_000

# Stretches double in length, so that a short run draws few numbers and compiles nothing.
_FIRST_STRETCH = 1 << 8
_LONGEST_STRETCH = 1 << 18
_LONGEST_STEPPED_STRETCH = 1 << 14


@dataclass(frozen=True)
class Agent(Generic[Mind]):
    """`choose` takes an episode's first action. `respond` completes a row and takes the next.

    `run` is the kernel that calls those two on a known MDP, and returns how many rows it filled.
    `with_room` gives the mind the memory for so many more steps.
    """

    mind: Mind
    choose: Callable[[Mind, Walk, int, float], None]
    respond: Callable[[Mind, Walk, Rows, int, float], None]
    run: Callable[[Mind, Dynamics, Walk, Luck, Rows], int]
    with_room: Callable[[Mind, int], Mind] = lambda mind, steps: mind


@dataclass(frozen=True)
class Budget:
    """How long a run lasts, in steps or in episodes, and its seed."""

    steps: int | None = None
    episodes: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if (self.steps is None) == (self.episodes is None):
            raise UsageError("Give --steps or --episodes, not both.")
        check_at_least("--steps", self.steps, 1)
        check_at_least("--episodes", self.episodes, 1)
        check_at_least("--seed", self.seed, 0)


def roll(env: Environment, agent: Agent[Mind], budget: Budget) -> Iterator[Rows]:
    """The rows in order. The last one ends its episode: it terminates or is cut off."""
    rng, noise_rng, simulator_rng = np.random.default_rng(budget.seed).spawn(3)
    walk = Walk.of(env, budget.steps, budget.episodes)
    world = env.simulator or Dynamics.of(env)
    longest = _LONGEST_STEPPED_STRETCH if env.simulator else _LONGEST_STRETCH
    if env.simulator:
        env.simulator.reset(int(simulator_rng.integers(2**31)))
    length = _FIRST_STRETCH
    while not is_over(walk):
        draws = rng.random(DRAWS_PER_STEP * length + DRAWS_PER_START)
        noise = noise_rng.standard_normal(length if len(env.reward_spread) else 0)
        luck, rows = Luck(draws, noise), Rows.empty(length)
        agent = replace(agent, mind=agent.with_room(agent.mind, length))
        if isinstance(world, Dynamics):
            yield rows.between(0, agent.run(agent.mind, world, walk, luck, rows))
        else:
            yield rows.between(0, _step_through(agent, world, walk, luck, rows))
        length = min(2 * length, longest)


def with_progress(stretches: Iterator[Rows], label: str, budget: Budget) -> Iterator[Rows]:
    with progress(label, budget.steps or budget.episodes) as advance:
        for rows in stretches:
            advance(len(rows.step) if budget.steps else len(rows.ends()))
            yield rows


def _step_through(
    agent: Agent[Mind], simulator: Simulator, walk: Walk, luck: Luck, rows: Rows
) -> int:
    """What `agent.run` does, with the simulator's answers in place of sampled ones."""
    row = used = 0
    while goes_on(walk, luck, used):
        if walk.at[PAIR] == NO_PAIR:
            agent.choose(agent.mind, walk, simulator.reset(None), luck.draws[used + 1])
            used += DRAWS_PER_START
        answer = simulator.step(walk.action[walk.at[PAIR]])
        rows.reward[row], rows.next_state[row], rows.terminated[row], rows.truncated[row] = answer
        agent.respond(agent.mind, walk, rows, row, luck.draws[used + 1])
        row, used = row + 1, used + DRAWS_PER_STEP
    return row
