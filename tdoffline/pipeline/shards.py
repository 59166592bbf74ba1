"""A collected log as one or more files, each an independent run that any worker can write."""

import copy
import dataclasses
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tdoffline.acting.following import follower
from tdoffline.acting.logs import write_log
from tdoffline.acting.rollouts import Budget, roll, with_progress
from tdoffline.acting.sampling import Rows
from tdoffline.core.arrays import Floats
from tdoffline.core.errors import TdofflineError, check_at_least
from tdoffline.data.output import Output, PathLike
from tdoffline.data.stores import is_uri
from tdoffline.envs.environment import Environment

_STEPS_PER_SHARD = 2_000_000
_EPISODES_PER_SHARD = 100_000


@dataclass(frozen=True)
class Shard:
    """Episode ids start at `first_episode`, above any that an earlier shard can reach."""

    budget: Budget
    output: Output
    first_episode: int = 0


def shards_in(
    folder: PathLike, budget: Budget, count: int | None, overwrite: bool, inputs: Iterable[object]
) -> list[Shard]:
    """They follow from the options alone, so the log is the same on any number of workers."""
    check_at_least("--shards", count, 1)
    total = budget.steps or budget.episodes or 0
    usual = _STEPS_PER_SHARD if budget.steps else _EPISODES_PER_SHARD
    count = min(total, count or -(-total // usual))
    place = os.fspath(folder).rstrip("/")
    if not is_uri(place):
        place = str(Path(place).expanduser().absolute())
        if Path(place).is_file():
            raise TdofflineError(f"{folder} is a file, and shards need a folder. Name one with -o.")
    *names, beyond = (f"{place}/part-{number:05}.parquet" for number in range(count + 1))
    shards, done = [], 0
    for number, name in enumerate(names):
        size = total // count + (number < total % count)
        steps, episodes = (size, None) if budget.steps else (None, size)
        own = Budget(steps, episodes, budget.seed + (number << 64))
        output = Output.claim(name, overwrite=overwrite, inputs=inputs)
        shards.append(Shard(own, output, done))
        done += size
    Output.claim(beyond, overwrite=False, replaces=_refuse_leftover)
    return shards


def _refuse_leftover(path: object) -> bool:
    raise TdofflineError(
        f"{path} is left from a run with more shards, and would be read with this one. "
        "Empty the folder, or choose another."
    )


@dataclass
class Written:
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


def write_shards(
    env: Environment, policy: Floats, command: str, shards: Sequence[Shard], cluster: str | None
) -> Written:
    """Follow `policy` in `env`, here or on a cluster, and add up what was written."""
    if cluster is None:
        each = [_write(env, policy, command, shard) for shard in shards]
    else:
        each = _on_cluster(functools.partial(_write_copy, env, policy, command), shards, cluster)
    return Written(*map(sum, zip(*map(dataclasses.astuple, each), strict=True)))


def _on_cluster(
    write: Callable[[Shard], Written], shards: Sequence[Shard], address: str
) -> list[Written]:
    from tdoffline.pipeline.workers import workers_at

    try:
        with workers_at(address) as workers:
            return list(workers.map(write, shards))
    finally:  # A worker that is stopped cannot remove its own unfinished file.
        for path in shards[0].output.path.parent.glob(".part-*.parquet.*.tmp"):
            path.unlink(missing_ok=True)


def _write(env: Environment, policy: Floats, command: str, shard: Shard) -> Written:
    written = Written()
    stretches = roll(env, follower(env.mdp, policy), shard.budget)
    stretches = written.watching(with_progress(stretches, "Collecting", shard.budget))
    if shard.first_episode:
        stretches = (r._replace(episode=r.episode + shard.first_episode) for r in stretches)
    write_log(env, stretches, shard.output, command)
    return written


def _write_copy(env: Environment, policy: Floats, command: str, shard: Shard) -> Written:
    """A worker's threads must not step one simulator."""
    own = dataclasses.replace(env, simulator=copy.deepcopy(env.simulator))
    return _write(own, policy, command, shard)
