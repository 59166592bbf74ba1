"""A seeded split of a log in two: by episode, or by contiguous blocks of long trajectories."""

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from tdoffline.core.arrays import Flags, Longs
from tdoffline.core.errors import DataError, UsageError, check_at_least
from tdoffline.core.threads import ordered_map
from tdoffline.data.log import WORKERS, Log
from tdoffline.data.rows import TRUNCATED, Need, Rows

R = TypeVar("R")

_BLOCKS = 50
_FEW_EPISODES = 10
_LONG_EPISODE = 50
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Split:
    """`share` of the episodes or blocks are held out."""

    share: float
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0 < self.share < 1:
            raise UsageError(f"--split must be above 0 and below 1, such as 0.2, not {self.share}.")
        check_at_least("--seed", self.seed, 0)


def split_log(log: Log, split: Split) -> tuple["Portion", "Portion"]:
    """The rows to learn from, and those held out."""
    log.refuse_weights("--split")
    sizes = [(len(starts), int(starts.sum())) for _, starts in _with_starts(log, Need(False))]
    rows, episodes = np.sum(sizes, axis=0).tolist()
    few = episodes < _FEW_EPISODES and rows >= episodes * _LONG_EPISODE
    block = rows // _BLOCKS if few else 0
    return Portion(log, split, block, held_out=False), Portion(log, split, block, held_out=True)


class Portion(Log):
    """One side of a split. `block` is the number of rows in a block, or 0 for whole episodes."""

    def __init__(self, log: Log, split: Split, block: int, *, held_out: bool) -> None:
        vars(self).update(vars(log))
        self.whole, self.split, self.block, self.held_out = log, split, block, held_out

    def map(self, function: Callable[[Rows], R], need: Need) -> Iterator[R]:
        return ordered_map(
            lambda job: function(job[0].take(job[1])), self._chosen_rows(need), WORKERS
        )

    def _chosen_rows(self, need: Need) -> Iterator[tuple[Rows, Longs]]:
        phase = np.random.default_rng(self.split.seed).random()
        before, empty = 0, True
        for rows, starts in _with_starts(self.whole, need):
            if self.block:
                unit, rest = np.divmod(before + np.arange(len(rows.last)), self.block)
                before += len(rows.last)
                rows = _cut(rows, (rest == self.block - 1) & ~rows.last)
                rows = rows._replace(midway=rows.midway & (rest > 0))
            else:
                unit = before - 1 + np.cumsum(starts)
                before += int(starts.sum())
            # Steps of the golden ratio give the share almost exactly, evenly along the log, and
            # leave each episode on its side when more are appended.
            held = (phase + _GOLDEN * np.arange(unit[0], unit[-1] + 1)) % 1 < self.split.share
            chosen = np.flatnonzero((held == self.held_out)[unit - unit[0]])
            if len(chosen):
                empty = False
                yield rows, chosen
        if empty:
            side = "hold out" if self.held_out else "learn from"
            raise DataError(
                f"{self.name} has so few episodes that --split {self.split.share:g} leaves none "
                f"to {side}. Use a share nearer 0.5, or a longer log."
            )


def _with_starts(log: Log, need: Need) -> Iterator[tuple[Rows, Flags]]:
    after_last = True
    for rows in log.map(lambda rows: rows, dataclasses.replace(need, episodes=True, starts=True)):
        yield rows, np.append(after_last, rows.last[:-1]) & ~rows.midway
        after_last = rows.last[-1]


def _cut(rows: Rows, where: np.ndarray) -> Rows:
    return rows._replace(last=rows.last | where, end=np.where(where, np.uint8(TRUNCATED), rows.end))
