"""Gymnasium environments: as an MDP where they publish their table, and stepped otherwise."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tdoffline.core.errors import DataError, UsageError, import_extra
from tdoffline.core.scene import Scene
from tdoffline.envs.environment import Environment, Outcomes, numbered
from tdoffline.envs.options import Options, spelled

_MOST_PAIRS = 20_000_000
_HARMLESS_WRAPPERS = {"TimeLimit", "OrderEnforcing", "PassiveEnvChecker"}
_ACTION_NAMES = {
    "TaxiEnv": ("south", "north", "east", "west", "pickup", "dropoff"),
    "FrozenLakeEnv": ("left", "down", "right", "up"),
    "CliffWalkingEnv": ("up", "right", "down", "left"),
    "BlackjackEnv": ("stick", "hit"),
}


def make(name: str, options: Options) -> Any:
    """`gymnasium.make`, with its complaints as ours."""
    gymnasium = import_extra("gymnasium", "gym")
    try:
        return gymnasium.make(name, **options)
    except Exception as error:  # An environment's constructor may raise anything.
        cause = str(error).partition(" was raised from")[0]
        given = "".join(f" {option}" for option in spelled(options))
        raise UsageError(f"Gymnasium could not make {name}{given}: {cause}") from error


def adapt(env: Any) -> Environment:
    """A `gymnasium.Env` with discrete actions and discrete, or tuples of discrete, observations."""
    inner = env.unwrapped
    name = env.spec.id if env.spec else type(inner).__name__
    observations = _Space.of(env.observation_space, f"The observations of {name}")
    actions = _Space.of(env.action_space, f"The actions of {name}")
    if observations.size * actions.size > _MOST_PAIRS:
        raise DataError(f"{name} has over {_MOST_PAIRS:,} state-action pairs: too many to list.")
    simulator, start = None, np.zeros(observations.size)
    if _table_is_whole(env):
        start = np.asarray(inner.initial_state_distrib, np.float64)
        outcomes = _published(inner.P, start)
    else:
        # We count the steps ourselves, so that --max-steps can also lift the limit.
        unlimited = env.env if type(env).__name__ == "TimeLimit" else env
        simulator = _Stepped(unlimited, observations, actions)
        state, action = np.divmod(np.arange(observations.size * actions.size), actions.size)
        ones = np.ones(len(state))
        outcomes = Outcomes(state, action, ones, ones * np.nan, state, ones)
    grid = () if simulator else _grid(inner)
    return Environment(
        mdp=outcomes.to_mdp(observations.size),
        start=start,
        states=observations.labels(),
        actions=actions.labels(),
        scene=Scene(name, _ACTION_NAMES.get(type(inner).__name__, ()), grid=grid),
        max_steps=env.spec.max_episode_steps if env.spec else None,
        simulator=simulator,
    )


def _table_is_whole(env: Any) -> bool:
    """Wrappers and Taxi's fickle passenger change the dynamics behind the table's back."""
    while env is not env.unwrapped:
        if type(env).__name__ not in _HARMLESS_WRAPPERS:
            return False
        env = env.env
    published = hasattr(env, "P") and hasattr(env, "initial_state_distrib")
    return published and not getattr(env, "fickle_passenger", False)


def _published(table: Any, start: np.ndarray) -> Outcomes:
    """The table, less the moves that it lists from holes and goals, where nobody ever acts."""
    outcomes = Outcomes.of(
        [
            (state, action, probability, reward, next_state, bool(terminated))
            for state in range(len(table))
            for action in range(len(table[state]))
            for probability, next_state, reward, terminated in table[state][action]
        ]
    )
    live = start > 0
    live[outcomes.next_state[~outcomes.terminated]] = True
    return outcomes.where(live[outcomes.state])


def _grid(env: Any) -> tuple[str, ...]:
    if type(env).__name__ == "FrozenLakeEnv":
        return tuple(
            b"".join(row).decode().translate(str.maketrans("FG", ".T")) for row in env.desc
        )
    if type(env).__name__ == "CliffWalkingEnv":
        return (*["." * 12] * 3, "S" + "C" * 10 + "T")
    return ()


@dataclass(frozen=True)
class _Space:
    """A product of ranges, numbered in row-major order. `Discrete` is a product of one."""

    space: Any
    ranges: tuple[range, ...]

    @classmethod
    def of(cls, space: Any, what: str) -> "_Space":
        from gymnasium.spaces import Discrete, MultiDiscrete, Tuple

        is_product = isinstance(space, Tuple | MultiDiscrete)
        parts = [space[i] for i in range(len(space))] if is_product else [space]
        if not all(isinstance(part, Discrete) for part in parts):
            raise DataError(
                f"{what} are {type(space).__name__}, not discrete. A table needs Discrete, "
                "MultiDiscrete or a Tuple of Discrete: wrap the environment to bin them."
            )
        return cls(space, tuple(range(part.start, part.start + part.n) for part in parts))

    @property
    def size(self) -> int:
        return math.prod(map(len, self.ranges))

    def labels(self) -> pl.Series:
        if self.space.shape == ():
            return numbered(self.size) + self.ranges[0].start
        parts = np.meshgrid(*self.ranges, indexing="ij")
        return pl.Series(np.stack(parts, -1, dtype=np.int32).reshape(self.size, -1)).arr.to_list()

    def id_of(self, element: Any) -> int:
        number = 0
        parts = [element] if self.space.shape == () else element
        for part, values in zip(parts, self.ranges, strict=True):
            if int(part) not in values:
                raise DataError(f"The environment gave {element}, which is outside {self.space}.")
            number = number * len(values) + int(part) - values.start
        return number

    def element(self, number: int) -> Any:
        if self.space.shape == ():
            return self.ranges[0][number]
        places = np.unravel_index(number, tuple(map(len, self.ranges)))
        parts = tuple(values[place] for values, place in zip(self.ranges, places, strict=True))
        return parts if self.space.shape is None else np.array(parts)


@dataclass(frozen=True)
class _Stepped:
    env: Any
    observations: _Space
    actions: _Space

    def reset(self, seed: int | None) -> int:
        return self.observations.id_of(self.env.reset(seed=seed)[0])

    def step(self, action: int) -> tuple[float, int, bool, bool]:
        seen, reward, terminated, truncated, _ = self.env.step(self.actions.element(action))
        return float(reward), self.observations.id_of(seen), bool(terminated), bool(truncated)
