"""What evaluation needs of a log besides its counts: starts, reward noise and possible returns."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tdoffline.core.arrays import Floats, ratio, sum_by
from tdoffline.core.counts import Counts
from tdoffline.core.errors import DataError, UsageError
from tdoffline.core.jit import kernel
from tdoffline.core.matching import positions
from tdoffline.core.steps import Steps
from tdoffline.data.log import Log
from tdoffline.data.rows import Need
from tdoffline.data.split import Portion
from tdoffline.learning.fold import fold
from tdoffline.learning.steps import steps

_ROUNDING = 1e-9


class Range(NamedTuple):
    low: float
    high: float


@dataclass(frozen=True)
class Sample:
    """`starts` counts the episodes that begin in each state, of `episodes` in all.

    `resumed` counts the stretches that begin after lost rows, and so are not episodes.

    `reward_scatter` is each pair's sum of squares that the counts' mean rewards hide. `returns`
    bounds the return from any state, if no reward or episode is more extreme than the logged ones.
    """

    log: Log
    counts: Counts
    gamma: float
    starts: Floats
    episodes: int
    cut_off: int
    resumed: int
    reward_scatter: Floats
    returns: Range
    returns_are_given: bool

    @classmethod
    def of(cls, log: Log, gamma: float, returns: tuple[float, float] | None = None) -> "Sample":
        if returns is not None and not -np.inf < returns[0] < returns[1] < np.inf:
            raise UsageError("--return-range takes a low and then a higher number, such as 0 1.")
        counts = fold(log)
        mdp = counts.mdp
        tally = _Tally(
            mdp.expected_reward,
            np.zeros(mdp.pairs),
            np.zeros(mdp.states),
            np.full(2, np.inf),
            np.full(2, -np.inf),
            np.zeros(4, np.int64),
        )
        for block in steps(log, counts, Need(episodes=True, starts=True)):
            _add(tally, block)
        scatter = tally.scatter - _between_outcomes(counts)
        size = counts.visits * (_ROUNDING * mdp.expected_reward) ** 2
        scatter[scatter <= _ROUNDING * tally.scatter + size] = 0.0
        if not (episodes := int(tally.starts.sum())):
            raise DataError(
                f"{log.name} has no start state: the row after each episode's first is missing. "
                "Fill those in, or remove the first rows."
            )
        sizes = episodes, int(tally.lengths[_CUT_OFF]), int(tally.lengths[_RESUMED])
        bounds = Range(*returns) if returns else tally.range(gamma)
        return cls(log, counts, gamma, tally.starts, *sizes, scatter, bounds, bool(returns))

    def portion(self, log: Portion) -> "Sample":
        """The sample of part of this log. Blocks do not begin where episodes do."""
        part = dataclasses.replace(
            Sample.of(log, self.gamma),
            returns=self.returns,
            returns_are_given=self.returns_are_given,
        )
        if not log.block:
            return part
        place = positions(part.counts.states, self.counts.states)
        return dataclasses.replace(part, starts=self.starts[place], episodes=self.episodes)

    def steps(self) -> Iterator[Steps]:
        """The rows again, in episode order, with their action probabilities if there are any."""
        need = Need(episodes=True, starts=True, action_probs=self.log.has("action_prob"))
        return steps(self.log, self.counts, need)

    @cached_property
    def rows(self) -> int:
        return int(self.counts.count.sum())

    @property
    def reward_variance(self) -> Floats:
        """The variance of each pair's rewards, or 0 where its outcomes fix them."""
        scatter = self.reward_scatter + _between_outcomes(self.counts)
        return ratio(np.where(self.reward_scatter > 0, scatter, 0.0), self.counts.visits - 1)


def _between_outcomes(counts: Counts) -> Floats:
    mdp = counts.mdp
    gap = mdp.reward - mdp.expected_reward[mdp.pair]
    return sum_by(mdp.pair, counts.count * gap**2, mdp.pairs)


_CURRENT, _LONGEST, _CUT_OFF, _RESUMED = range(4)


class _Tally(NamedTuple):
    """`least` and `most` hold a reward for the rows that go on, and one for those that end."""

    mean: Floats
    scatter: Floats
    starts: Floats
    least: Floats
    most: Floats
    lengths: np.ndarray

    def range(self, gamma: float) -> Range:
        ends = np.isfinite(self.least[1])
        endless = gamma < 1 and (self.lengths[_CUT_OFF] or not ends)
        length = np.inf if endless else float(self.lengths[_LONGEST] - ends)
        tail = gamma**length
        span = length if gamma == 1 else (1 - tail) / (1 - gamma)
        # A return is extreme if the episode ends at once, or goes on as long as it can.
        on, end = (np.array([self.least[kind], self.most[kind]]) for kind in range(2))
        longest = np.nan_to_num(on, posinf=0, neginf=0) * span + (tail * end if ends else 0.0)
        extremes = np.append(longest, end) if ends else longest
        return Range(float(extremes.min()), float(extremes.max()))


@kernel
def _add(tally: _Tally, block: Steps) -> None:
    length = tally.lengths[_CURRENT]
    for i in range(len(block.pair)):
        if length == 0 and block.midway[i]:
            tally.lengths[_RESUMED] += 1
        elif length == 0:
            tally.starts[block.state[i]] += 1
        length += 1
        reward, kind = block.reward[i], 1 if block.terminated[i] else 0
        gap = reward - tally.mean[block.pair[i]]
        tally.scatter[block.pair[i]] += gap * gap
        tally.least[kind] = min(tally.least[kind], reward)
        tally.most[kind] = max(tally.most[kind], reward)
        if block.last[i]:
            tally.lengths[_LONGEST] = max(tally.lengths[_LONGEST], length)
            tally.lengths[_CUT_OFF] += 1 - kind
            length = 0
    tally.lengths[_CURRENT] = length
