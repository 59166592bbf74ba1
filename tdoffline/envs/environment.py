"""An environment: an MDP with its labels, where its episodes start and when they are cut off."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl

from tdoffline.core.arrays import Array, Floats, offsets, sum_by
from tdoffline.core.mdp import MDP
from tdoffline.core.scene import Scene


class Simulator(Protocol):
    """An environment that can only be stepped. It speaks in the ids of its `Environment`."""

    def reset(self, seed: int | None) -> int:
        """Begin an episode, and return its first state."""

    def step(self, action: int) -> tuple[float, int, bool, bool]:
        """The reward, the next state, and whether the episode terminated or was cut off."""


@dataclass(frozen=True, kw_only=True)
class Environment:
    """Ids index the labels `states` and `actions`. `start` is the chance of starting in each state.

    `reward_spread`, unless empty, is the standard deviation of each outcome's normal reward.
    With a `simulator`, `mdp` only lists the pairs: its outcomes and `start` are not known.
    """

    mdp: MDP
    start: Floats
    states: pl.Series
    actions: pl.Series
    scene: Scene
    gamma: float = 0.99
    max_steps: int | None = None
    reward_spread: Floats = field(default_factory=lambda: np.empty(0))
    simulator: Simulator | None = None
    notes: tuple[str, ...] = ()

    @property
    def has_episodes(self) -> bool:
        return bool(self.max_steps or self.mdp.terminated.any())

    @property
    def uniform(self) -> Floats:
        """The policy that takes each of a state's actions equally often."""
        return self.mdp.normalized(np.ones(self.mdp.pairs))


class Outcomes(NamedTuple):
    """An MDP written as a table, in ids, with its rows in any order."""

    state: Array
    action: Array
    probability: Array
    reward: Array
    next_state: Array
    terminated: Array

    @classmethod
    def of(cls, rows: list[tuple[int, int, float, float, int, bool]]) -> "Outcomes":
        return cls(*map(np.array, zip(*rows, strict=True)))

    def where(self, chosen: Array) -> "Outcomes":
        return Outcomes(*(column[chosen] for column in self))

    def to_mdp(self, states: int) -> MDP:
        """Group the possible outcomes by pair. Reaching a state without actions terminates."""
        rows = self.where(self.probability > 0)
        rows = rows.where(np.lexsort((rows.action, rows.state)))
        opens_pair = (np.diff(rows.state, prepend=-1) != 0) | (
            np.diff(rows.action, prepend=-1) != 0
        )
        pair, pairs = np.cumsum(opens_pair) - 1, int(opens_pair.sum())
        first_pair = offsets(rows.state[opens_pair], states)
        return MDP(
            first_pair=first_pair,
            action=rows.action[opens_pair].astype(np.int32),
            first_outcome=offsets(pair, pairs),
            probability=rows.probability / sum_by(pair, rows.probability, pairs)[pair],
            reward=rows.reward.astype(np.float64),
            next_state=rows.next_state.astype(np.int32),
            terminated=rows.terminated.astype(bool) | (np.diff(first_pair) == 0)[rows.next_state],
        )


def numbered(count: int) -> pl.Series:
    """The labels 0, 1, 2 and so on."""
    return pl.Series(np.arange(count, dtype=np.int32))


def evenly(chosen: Array) -> Floats:
    """The distribution that is uniform over the elements that are true."""
    return np.asarray(chosen / chosen.sum(), np.float64)
