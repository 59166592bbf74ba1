"""`collect`: follow a policy in an environment, and write the transitions."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import polars as pl

from tdoffline.acting.endings import check_episodes_end
from tdoffline.acting.policies import behavior_on
from tdoffline.acting.rollouts import DEFAULT_STEPS, Budget
from tdoffline.api.provenance import command_line
from tdoffline.api.results import Result
from tdoffline.core.files import Scratch
from tdoffline.data.output import Output, PathLike
from tdoffline.data.sources import open_table
from tdoffline.envs.catalog import open_environment
from tdoffline.envs.options import Options, spelled
from tdoffline.pipeline.shards import Shard, shards_in, write_shards

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from rich.console import RenderableType

T = TypeVar("T")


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
    files: tuple[Path, ...] = field(repr=False)
    scratch: Scratch | None = field(repr=False)

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    __str__ = __fspath__

    def to_polars(self) -> pl.DataFrame:
        return self._read(pl.LazyFrame.collect)

    def plot(self) -> "Figure":
        """How often each state and action was logged, as a matplotlib figure."""
        from tdoffline.views.charts import pairs_chart

        def pairs(rows: pl.LazyFrame) -> pl.DataFrame:
            return rows.group_by("state", "action").len("visits").collect(engine="streaming")

        return pairs_chart(self._read(pairs))

    def _read(self, use: Callable[[pl.LazyFrame], T]) -> T:
        """The frame of an object in a store can be read only while its table is alive."""
        tables = [open_table(file) for file in self.files]
        return use(pl.concat(table.frame.drop(table.partition) for table in tables))

    def _repr_html_(self) -> str:
        from tdoffline.views.markup import as_html, preview

        return as_html(self.__rich__(), self._read(preview))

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
    shards: int | None = None,
    cluster: str | None = None,
    output: PathLike | None = None,
    overwrite: bool = False,
) -> Dataset:
    """Log `steps` steps (100,000 by default) or `episodes` episodes of `policy` in `env`.

    `env` is a built-in name, a map file, a table of an MDP, or a Gymnasium id or environment.
    `policy` is "uniform", "optimal", a model, or a policy's file or table. With probability
    `epsilon` a uniform action is taken instead. The default is "uniform", or "optimal" if `epsilon`
    is given. Without `output`, the log is a temporary file that lasts as long as the result.
    With `shards` or `cluster`, it is a folder of files.
    """
    budget = Budget(DEFAULT_STEPS if steps is None and episodes is None else steps, episodes, seed)
    scratch = None
    if output is None:
        scratch = Scratch()
        output = scratch.folder / "dataset.parquet"
    if sharded := shards is not None or cluster is not None:
        files = shards_in(output, budget, shards, overwrite, [env, policy])
    else:
        target = Output.claim(output, overwrite=overwrite, inputs=[env, policy]).as_parquet()
        files = [Shard(budget, target)]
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
        shards=len(files) if sharded else None,
    )
    tally = write_shards(world, behavior.probability, command, files, cluster)
    return Dataset(
        path=_folder_of(files[0].output) if sharded else target.path,
        env=world.scene.name,
        policy=behavior.name,
        gamma=world.gamma,
        rows=tally.rows,
        episodes=tally.episodes,
        terminated=tally.terminated,
        mean_reward=tally.reward / tally.rows,
        command=command,
        notes=(*world.notes, *behavior.notes),
        files=tuple(file.output.path for file in files),
        scratch=scratch,
    )


def _folder_of(file: Output) -> Path:
    return file.store.path(file.key.rpartition("/")[0]) if file.store else file.path.parent
