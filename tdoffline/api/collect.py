"""`collect`: follow a policy in an environment, and write the transitions."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from tdoffline.acting.endings import check_episodes_end
from tdoffline.acting.following import follower
from tdoffline.acting.logs import write_log
from tdoffline.acting.policies import behavior_on
from tdoffline.acting.rollouts import DEFAULT_STEPS, Budget, roll, with_progress
from tdoffline.acting.sampling import Rows
from tdoffline.api.provenance import command_line
from tdoffline.api.results import Result
from tdoffline.core.files import Scratch
from tdoffline.data.output import Output, PathLike
from tdoffline.envs.catalog import open_environment
from tdoffline.envs.options import Options, spelled

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from rich.console import RenderableType


@dataclass(frozen=True, kw_only=True)
class Dataset(Result):
    """A log on disk. It serves as a path, so it can be handed to `learn` as it is."""

    path: Path
    env: str
    policy: str
    gamma: float
    rows: int
    episodes: int
    terminated: int
    mean_reward: float
    command: str
    notes: tuple[str, ...]
    scratch: Scratch | None = field(repr=False)

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    __str__ = __fspath__

    def to_polars(self) -> pl.DataFrame:
        return pl.read_parquet(self.path, glob=False)

    def plot(self) -> "Figure":
        """How often each state and action was logged, as a matplotlib figure."""
        from tdoffline.views.charts import pairs_chart

        pairs = pl.scan_parquet(self.path, glob=False).group_by("state", "action").len("visits")
        return pairs_chart(pairs.collect(engine="streaming"))

    def _repr_html_(self) -> str:
        from tdoffline.views.markup import as_html, preview

        return as_html(self.__rich__(), preview(pl.scan_parquet(self.path, glob=False)))

    def __rich__(self) -> "RenderableType":
        from tdoffline.views.dataset import dataset_view

        return dataset_view(self.to_dict())


def collect(
    env: Any = "gridworld",
    *,
    env_options: Options | None = None,
    policy: Any = None,
    epsilon: float | None = None,
    steps: int | None = None,
    episodes: int | None = None,
    max_steps: int | None = None,
    gamma: float | None = None,
    seed: int = 0,
    output: PathLike | None = None,
    overwrite: bool = False,
) -> Dataset:
    """Log `steps` steps (100,000 by default) or `episodes` episodes of `policy` in `env`.

    `env` is a built-in name, a map file, a table of an MDP, or a Gymnasium id or environment.
    `policy` is "uniform", "optimal", a model, or a policy's file or table. With probability
    `epsilon` a uniform action is taken instead. The default is "uniform", or "optimal" if `epsilon`
    is given. Without `output`, the log is a temporary file that lasts as long as the result.
    """
    budget = Budget(DEFAULT_STEPS if steps is None and episodes is None else steps, episodes, seed)
    scratch = None
    if output is None:
        scratch = Scratch()
        output = scratch.folder / "dataset.parquet"
    target = Output.claim(output, overwrite=overwrite, inputs=[env, policy]).as_parquet()
    if policy is None:
        policy = "uniform" if epsilon is None else "optimal"
    world = open_environment(env, env_options, gamma, max_steps)
    behavior = behavior_on(world, policy, epsilon)
    if episodes:
        check_episodes_end(world, behavior.probability)
    command = command_line(
        "collect",
        env=env,
        env_option=spelled(env_options),
        policy=policy,
        epsilon=epsilon,
        steps=budget.steps,
        episodes=episodes,
        max_steps=max_steps,
        gamma=gamma,
        seed=seed,
    )
    tally = _Tally()
    stretches = roll(world, follower(world.mdp, behavior.probability), budget)
    write_log(
        world, tally.watching(with_progress(stretches, "Collecting", budget)), target, command
    )
    return Dataset(
        path=target.path,
        env=world.scene.name,
        policy=behavior.name,
        gamma=world.gamma,
        rows=tally.rows,
        episodes=tally.episodes,
        terminated=tally.terminated,
        mean_reward=tally.reward / tally.rows,
        command=command,
        notes=(*world.notes, *behavior.notes),
        scratch=scratch,
    )


@dataclass
class _Tally:
    rows: int = 0
    episodes: int = 0
    terminated: int = 0
    reward: float = 0.0

    def watching(self, stretches: Iterator[Rows]) -> Iterator[Rows]:
        for rows in stretches:
            self.rows += len(rows.step)
            self.episodes = int(rows.episode[-1]) + 1
            self.terminated += int(np.count_nonzero(rows.terminated))
            self.reward += float(rows.reward.sum())
            yield rows
