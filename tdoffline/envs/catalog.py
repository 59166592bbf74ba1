"""From what a user names to an environment."""

import dataclasses
import difflib
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tdoffline.core.errors import DataError, UsageError, check_at_least, check_fraction
from tdoffline.data.stores import local_path, redacted
from tdoffline.envs import builtin, gym
from tdoffline.envs.environment import Environment
from tdoffline.envs.grids import Grid, GridRules, read_map
from tdoffline.envs.options import Options, call_with, parsed

BUILT_IN: dict[str, Callable[..., Environment]] = {
    "gridworld": builtin.gridworld,
    "gridworld-episodic": builtin.gridworld_episodic,
    "cliff": builtin.cliff,
    "windy": builtin.windy,
    "random-walk": builtin.random_walk,
    "max-bias": builtin.max_bias,
    "random": builtin.random,
}
_MAP_SUFFIXES = {"", ".txt", ".map", ".grid"}
_GYMNASIUM_ID = re.compile(r".+-v\d+")


def open_environment(
    env: Any,
    options: Options | None = None,
    gamma: float | None = None,
    max_steps: int | None = None,
) -> Environment:
    """A built-in name, a map file, a table of an MDP, or a Gymnasium id or environment."""
    check_fraction("gamma", gamma)
    check_at_least("--max-steps", max_steps, 1)
    made = _build(env, parsed(options))
    return dataclasses.replace(
        made,
        gamma=made.gamma if gamma is None else float(gamma),
        max_steps=max_steps or made.max_steps,
    )


def _build(env: Any, options: Options) -> Environment:
    if isinstance(env, str) and env in BUILT_IN:
        return call_with(BUILT_IN[env], options, env)
    if hasattr(env, "observation_space"):
        return call_with(lambda: gym.adapt(env), options, "An environment that is already made")
    if isinstance(env, str | os.PathLike) and (path := local_path(name := os.fspath(env))):
        if _GYMNASIUM_ID.fullmatch(name) and not path.is_file():
            return gym.adapt(gym.make(name, options))
        if not path.is_file():
            raise _not_found(redacted(name))
        if path.suffix.lower() in _MAP_SUFFIXES:
            rules = call_with(GridRules, options, "A map")
            return Grid(read_map(path), rules).environment(path.name, gamma=0.9)

    from tdoffline.envs.tables import read_mdp

    return call_with(lambda start=None: read_mdp(env, start), options, "A table of an MDP")


def _not_found(name: str) -> Exception:
    if Path(name).suffix or Path(name).name != name:
        return DataError(f"{name}: no such file. Check the path of the map or table.")
    guess = "".join(
        f" Did you mean {near}?" for near in difflib.get_close_matches(name, BUILT_IN, 1)
    )
    return UsageError(
        f"There is no environment {name!r}.{guess} Give one of {', '.join(BUILT_IN)}, a map file, "
        "a table of an MDP, or a Gymnasium id with its version, such as FrozenLake-v1."
    )
