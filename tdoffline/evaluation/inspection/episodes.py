"""A log's episodes and rewards, summed up as its blocks go by."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from tdoffline.core.arrays import Flags, Floats, Longs
from tdoffline.core.jit import kernel
from tdoffline.data.rows import TERMINATED, TRUNCATED, UNFLAGGED, Rows

_FEWEST_TO_MERGE = 1 << 19
_SUMS = [pl.col("episodes", "total", "discounted").sum(), pl.min("least"), pl.max("most")]


@dataclass(frozen=True)
class Ending:
    """The episodes that `ended` in one way. A return is the plain sum of an episode's rewards."""

    ended: str
    episodes: int
    mean_length: float
    longest: int
    mean_return: float
    least_return: float
    most_return: float
    mean_discounted_return: float


@dataclass(frozen=True)
class Rewards:
    mean: float
    least: float
    most: float


class Stretches(NamedTuple):
    """The episodes that end in a block, and then what it holds of the next one, if anything."""

    length: Longs
    total: Floats
    discounted: Floats


class Block(NamedTuple):
    """`end` and `next_state` are those of each episode's last row."""

    stretches: Stretches
    end: np.ndarray
    next_state: np.ndarray
    least_reward: float
    most_reward: float

    @classmethod
    def of(cls, rows: Rows, gamma: float) -> "Block":
        ends = np.flatnonzero(rows.last)
        stretches = Stretches(np.zeros(len(ends) + 1, np.int64), *np.zeros((2, len(ends) + 1)))
        if len(rows.last):
            _sum_up(rows.reward, np.append(ends + 1, len(rows.last)), gamma, stretches)
        end = rows.end[ends]
        next_state = rows.next_state[ends] * (end == UNFLAGGED)
        return cls(stretches, end, next_state, rows.reward.min(), rows.reward.max())


@kernel
def _sum_up(reward: Floats, stops: Longs, gamma: float, out: Stretches) -> None:
    start = 0
    for k in range(len(stops)):
        total, discounted, discount = 0.0, 0.0, 1.0
        for i in range(start, stops[k]):
            total += reward[i]
            if discount > 1e-200:  # Smaller ones add nothing, and would slow the processor down.
                discounted += discount * reward[i]
                discount *= gamma
        out.length[k], out.total[k], out.discounted[k] = stops[k] - start, total, discounted
        start = stops[k]


class Census:
    """Episodes by length and ending. An unflagged end keeps its state until all are known."""

    def __init__(self, gamma: float) -> None:
        self.least_reward, self.most_reward = np.inf, -np.inf
        self._gamma = gamma
        self._open = 0, 0.0, 0.0
        self._groups: list[pl.DataFrame] = []
        self._waiting = 0

    def add(self, block: Block) -> None:
        """Blocks must come in order, since an episode may run through several."""
        self.least_reward = min(self.least_reward, float(block.least_reward))
        self.most_reward = max(self.most_reward, float(block.most_reward))
        length, total, discounted = block.stretches
        length[0] += self._open[0]
        total[0] += self._open[1]
        discounted[0] = self._open[2] + self._gamma ** self._open[0] * discounted[0]
        self._open = int(length[-1]), total[-1], discounted[-1]
        keys = {"end": block.end, "next_state": block.next_state, "length": length[:-1]}
        returns = dict.fromkeys(["total", "least", "most"], total[:-1])
        counts = {"episodes": np.ones(len(block.end), np.int64), "discounted": discounted[:-1]}
        self._groups.append(pl.DataFrame(keys | returns | counts))
        self._waiting += len(block.end)
        if self._waiting > max(_FEWEST_TO_MERGE, len(self._groups[0])):
            merged = pl.concat(self._groups).group_by(*keys).agg(_SUMS)
            self._groups, self._waiting = [merged.select(self._groups[0].columns)], 0

    def by_length(self, acted_from: Flags) -> pl.DataFrame:
        """Sums for each way that episodes `ended` and each `length`."""
        groups = pl.concat(self._groups)
        end = groups["end"].to_numpy()
        terminal = (end == UNFLAGGED) & ~acted_from[groups["next_state"].to_numpy()]
        way = np.select([terminal | (end == TERMINATED), end & TRUNCATED > 0], [0, 1], 2)
        sums = groups.with_columns(way=way).group_by("way", "length").agg(_SUMS)
        ended = pl.col("way").replace_strict({0: "terminated", 1: "truncated", 2: "cut off"})
        return sums.sort("way", "length").with_columns(ended=ended)


def endings(by_length: pl.DataFrame) -> tuple[Ending, ...]:
    episodes = pl.sum("episodes")
    table = by_length.group_by("ended", maintain_order=True).agg(
        episodes,
        mean_length=pl.col("length").dot("episodes") / episodes,
        longest=pl.max("length"),
        mean_return=pl.sum("total") / episodes,
        least_return=pl.min("least"),
        most_return=pl.max("most"),
        mean_discounted_return=pl.sum("discounted") / episodes,
    )
    return tuple(Ending(**row) for row in table.iter_rows(named=True))
