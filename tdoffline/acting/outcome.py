"""What an online run leaves behind: its episodes, its policy and its table."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from tdoffline.acting.control import Student
from tdoffline.acting.sampling import Rows
from tdoffline.core.arrays import Array, Floats, sum_by
from tdoffline.core.model import action_value_table, state_value_table
from tdoffline.envs.environment import Environment
from tdoffline.learning.methods import Target
from tdoffline.learning.sequential import first_best


@dataclass
class EpisodeTotals:
    """Keeps totals, not rows. An episode has a piece in each stretch that it touches."""

    _pieces: list[tuple[Array, ...]] = field(default_factory=list)

    def watching(self, stretches: Iterable[Rows]) -> Iterator[Rows]:
        for rows in stretches:
            stops = np.union1d(rows.ends(), [len(rows.step)])
            firsts = np.append(0, stops[:-1])
            reward = np.add.reduceat(rows.reward, firsts)
            piece = (rows.episode[firsts], stops - firsts, reward, rows.terminated[stops - 1])
            self._pieces.append(piece)
            yield rows

    def table(self) -> pl.DataFrame:
        """`episode, steps, reward, terminated`, where the reward is not discounted."""
        episode, *parts = map(np.concatenate, zip(*self._pieces, strict=True))
        steps, reward, ended = (np.bincount(episode, part) for part in parts)
        columns = {"steps": steps.astype(np.int64), "reward": reward, "terminated": ended > 0}
        return pl.DataFrame({"episode": np.arange(len(steps)), **columns})


@dataclass(frozen=True)
class Spell:
    """The mean reward and length of some episodes."""

    episodes: int
    reward: float
    steps: float

    @classmethod
    def of(cls, totals: pl.DataFrame) -> "Spell":
        return cls(len(totals), *totals.select("reward", "steps").mean().row(0))

    def __str__(self) -> str:
        return (
            f"{self.episodes:,}: reward {self.reward:,.2f} in {self.steps:,.1f} steps on average."
        )


def learned_table(env: Environment, mind: Student) -> pl.DataFrame:
    """The model's rows for the states that the agent acted from."""
    mdp, estimate = env.mdp, mind.learner.estimate()
    visits = sum_by(mdp.state, mind.tries, mdp.states)
    if mind.by_state:
        return state_value_table(env.states, value=estimate, visits=visits).filter(visits > 0)
    policy = _target_policy(env, mind, estimate)
    table = action_value_table(
        mdp, env.states, env.actions, q=estimate, visits=mind.tries, policy=policy
    )
    return table.filter(visits[mdp.state] > 0)


def _target_policy(env: Environment, mind: Student, q: Floats) -> Floats:
    if mind.learner.target == Target.GREEDY:
        return first_best(env.mdp, q)
    if not mind.improves:
        return mind.habit.probability
    epsilon = (mind.epsilon / np.maximum(mind.visits, 1) ** mind.decay)[env.mdp.state]
    return np.asarray((1 - epsilon) * first_best(env.mdp, q) + epsilon * env.uniform)
