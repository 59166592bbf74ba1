"""What the experiments share: runs too many and too small to go through files."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from tdoffline.acting.control import Student, student
from tdoffline.acting.following import follower
from tdoffline.acting.rollouts import Budget, roll
from tdoffline.acting.sampling import Rows
from tdoffline.core.arrays import Array, Floats, Longs
from tdoffline.core.jit import kernel
from tdoffline.core.progress import progress
from tdoffline.envs.environment import Environment
from tdoffline.learning.learner import Learner
from tdoffline.learning.methods import METHODS, Settings, StepSize
from tdoffline.learning.sequential import first_best
from tdoffline.learning.update import learn_step
from tdoffline.views.panels import Panel

EPSILON = 0.1


@dataclass(frozen=True)
class Findings:
    """`setup` says how the figures were measured."""

    setup: str
    figures: Mapping[str, float]
    lesson: tuple[str, str]
    panels: Sequence[Panel]


def seeds(seed: int, runs: int) -> Iterator[int]:
    """A seed for each run, with progress shown."""
    with progress("Running", runs) as advance:
        for run in range(runs):
            yield seed * runs + run
            advance(1)


def settings(env: Environment, algo: str, alpha: float, init: float = 0.0, n: int = 1) -> Settings:
    return Settings(METHODS[algo], env.gamma, StepSize(alpha, 0.0), init=init, n=n)


def practice(env: Environment, how: Settings, budget: Budget) -> tuple[Student, Rows]:
    """One epsilon-greedy online run: what it learned, and its rows."""
    agent = student(env, how, StepSize(EPSILON, 0.0))
    return agent.mind, Rows.joined(roll(env, agent, budget))


def wander(env: Environment, policy: Floats, budget: Budget) -> Rows:
    """The rows of a fixed policy."""
    return Rows.joined(roll(env, follower(env.mdp, policy), budget))


def per_episode(rows: Rows) -> Floats:
    """The total reward and the length of each episode, as two rows."""
    return np.array([np.bincount(rows.episode, rows.reward), np.bincount(rows.episode)])


def mean_history(totals: Sequence[Floats]) -> pl.DataFrame:
    """The mean of `per_episode` over runs."""
    reward, steps = np.mean(totals, axis=0)
    return pl.DataFrame({"episode": np.arange(len(steps)), "reward": reward, "steps": steps})


def greedy_path(env: Environment, q: Floats) -> list[int]:
    """The states that the greedy policy passes in a deterministic grid, until it ends or loops."""
    mdp = env.mdp
    following = np.full(mdp.states, -1)
    following[mdp.acted_from] = mdp.next_state[first_best(mdp, q) > 0]
    path = [int(env.start.argmax())]
    while mdp.acted_from[path[-1]] and path[-1] not in path[:-1]:
        path.append(int(following[path[-1]]))
    return path


def path_steps(env: Environment, path: list[int]) -> float:
    """The length of a `greedy_path`: infinite if it loops."""
    return np.inf if env.mdp.acted_from[path[-1]] else len(path) - 1


def rms(errors: Array) -> Floats:
    """The root mean square along the last axis."""
    return np.asarray(np.sqrt(np.mean(errors**2, axis=-1)))


def snapshots(env: Environment, how: Settings, rows: Rows, after: Longs) -> Floats:
    """Replay `rows` in order, and return the table as it stood `after` each number of them.

    Every state with actions must have all of them, as in a grid.
    """
    if how.method.actions:
        first = env.mdp.first_pair
        entry = first[rows.state] + rows.action
        next_entry = first[rows.next_state] + rows.next_action
    else:
        first = np.arange(env.mdp.states + 1)
        entry, next_entry = first[rows.state], first[rows.next_state]
    learner = Learner.start(how, first, policy=np.ones(first[-1])).with_room(len(entry))
    tables = np.empty((len(after), len(learner.q)))
    _replay(learner, rows, entry, next_entry, after, tables)
    return tables


@kernel
def _replay(
    learner: Learner, rows: Rows, entry: Longs, next_entry: Longs, after: Longs, tables: Floats
) -> None:
    for shot in range(len(after)):
        for row in range(after[shot - 1] if shot else 0, after[shot]):
            reward, reached, ended = rows.reward[row], rows.next_state[row], rows.terminated[row]
            last = ended or rows.truncated[row]
            learn_step(learner, entry[row], reward, reached, next_entry[row], ended, last, False)
        for at in range(len(learner.q)):
            tables[shot, at] = learner.q[at]
