"""What an online run leaves behind: its episodes, its counts, its table and notes on it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from tdoffline.acting.control import Student
from tdoffline.acting.plan import LONGEST_EPISODE
from tdoffline.acting.sampling import Rows
from tdoffline.core.arrays import Array, Floats, sum_by
from tdoffline.core.counts import Counts
from tdoffline.core.errors import DataError
from tdoffline.core.model import action_value_table, state_value_table
from tdoffline.data.log import Log
from tdoffline.data.rows import TERMINATED
from tdoffline.data.rows import Rows as LogRows
from tdoffline.envs.environment import Environment
from tdoffline.learning.fold import fold
from tdoffline.learning.learner import CUT_OFF
from tdoffline.learning.methods import Target
from tdoffline.learning.sequential import first_best
from tdoffline.learning.tally import Tally


@dataclass
class Record:
    """Keeps totals, not rows. An episode has a piece in each stretch that it touches."""

    largest_return: float = 0.0
    _pieces: list[tuple[Array, ...]] = field(default_factory=list)
    _tally: Tally = field(default_factory=Tally)

    def watching(self, stretches: Iterable[Rows]) -> Iterator[Rows]:
        for rows in stretches:
            stops = np.union1d(rows.ends(), [len(rows.step)])
            firsts = np.append(0, stops[:-1])
            reward = np.add.reduceat(rows.reward, firsts)
            piece = (rows.episode[firsts], stops - firsts, reward, rows.terminated[stops - 1])
            self._pieces.append(piece)
            self.largest_return += float(np.abs(rows.reward).sum())
            end = rows.terminated.view(np.uint8) * np.uint8(TERMINATED)
            self._tally.add(LogRows(rows.state, rows.action, rows.reward, rows.next_state, end))
            yield rows

    def counts(self, env: Environment) -> Counts:
        """What folding the run's log would give."""
        distinct = self._tally.rows()
        columns = {
            "state": env.states.gather(distinct.state),
            "action": env.actions.gather(distinct.action),
            "reward": distinct.reward / distinct.weight,
            "next_state": env.states.gather(distinct.next_state),
            "terminated": distinct.end == TERMINATED,
            "weight": distinct.weight,
        }
        return fold(Log(pl.DataFrame(columns), {"weight": "weight"}))

    def episodes(self) -> pl.DataFrame:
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


def refuse_divergence(mind: Student, largest_value: float) -> None:
    """Traces can add up to more than 1, and then overshoot further with every step."""
    if not np.abs(mind.learner.q).max() <= 100 * largest_value:
        raise DataError("The values diverged. Lower --alpha or --lambda.")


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


def notes_on_run(env: Environment, mind: Student, episodes: pl.DataFrame) -> Iterator[str]:
    if not (mind.by_state or env.simulator) and (untried := int((mind.tries == 0).sum())):
        yield (
            f"{untried:,} of {env.mdp.pairs:,} state-action pairs were never tried, so nothing "
            "was learned of them. A longer run, or a larger --epsilon or --init, explores more."
        )
    lost = len(episodes.filter(steps=LONGEST_EPISODE, terminated=False))
    if lost and len(episodes) > 1:
        yield f"Episodes cut off after {LONGEST_EPISODE:,} steps: {lost:,}."
    if unused := int(mind.learner.counters[CUT_OFF]):
        yield (
            f"Monte Carlo learned nothing from {unused:,} steps, whose returns were cut off. That "
            "favors short episodes. Methods such as sarsa and td0 need no whole episodes."
        )
