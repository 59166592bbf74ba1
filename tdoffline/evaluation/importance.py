"""Estimators that weigh the logged episodes by how likely the policy was to have made them.

With w(t) the product of pi(A | S) / b(A | S) up to step t, and w that of the whole episode:

    importance sampling    the mean of w * return                 (Precup, Sutton and Singh, 2000)
    per-decision           the mean of the sum of gamma^t w(t) R
    doubly robust          V(start) + the same sum over TD errors (Jiang and Li, 2016)

The weighted forms divide by the sum of the weights, not by the number of episodes. An episode
that has ended keeps its last weight in that sum (Thomas and Brunskill, 2016). The return of an
episode that was cut off is completed with the value of its last state. So is that of one that
lost a row, whose later rows get no weight.

Weights are held as logarithms, since a product of a thousand ratios can overflow.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tdoffline.core.arrays import Array, Floats, ratio, sum_by
from tdoffline.core.jit import kernel
from tdoffline.core.steps import Steps

_SAME_PROBABILITY = 1e-6
_NEGLIGIBLE = 1e-290  # Arithmetic on smaller numbers is slow.


@dataclass(frozen=True)
class Candidate:
    """A policy and the estimated behavior policy, per pair, and the values that serve as a model.

    A `policy` of None is the behavior policy itself, whose ratios are all 1.
    """

    policy: Floats | None
    behavior: Floats
    q: Floats
    value: Floats
    gamma: float


class Weighing:
    """Running sums over a log. `pair_weight` sums the ratios of each pair's rows.

    `is_behavior` says that the policy agrees with every logged action probability.
    """

    def __init__(self, candidate: Candidate, blocks: Iterable[Steps], *, per_step: bool) -> None:
        self._candidate, self._per_step = candidate, per_step
        self.pair_weight = np.zeros(len(candidate.behavior))
        self.is_behavior = True
        self._episodes, self._start_value = 0, 0.0
        self._whole, self._squared = _Sums(2), _Sums(1)
        self._by_step, self._ended = _Sums(3), _Sums(1)
        running = np.zeros(4)
        for block in blocks:
            self._add(block, running)

    def _add(self, block: Steps, running: Floats) -> None:
        candidate, last = self._candidate, block.last
        ratios = self._ratios(block)
        self.pair_weight += sum_by(block.pair, ratios, len(self.pair_weight))
        ahead = candidate.gamma * candidate.value[block.next_state] * ~block.terminated
        reward = block.reward + ahead * last
        rows = _Rows(np.empty(len(last), np.int64), np.empty(len(last)), np.empty(len(last)))
        with np.errstate(divide="ignore"):
            _follow(np.log(ratios), reward, block, candidate.gamma, running, rows)
        final, starts = rows.log_weight[last], (rows.step == 0) & ~block.midway
        self._episodes += int(starts.sum())
        self._whole.add(np.zeros(len(final), np.int64), final, 1.0, rows.total[last])
        self._squared.add(np.zeros(len(final), np.int64), 2 * final, 1.0)
        if self._per_step:
            error = block.reward + ahead - candidate.q[block.pair]
            self._start_value += candidate.value[block.state[starts]].sum()
            self._by_step.add(rows.step, rows.log_weight, 1.0, reward, error)
            self._ended.add(rows.step[last], final, 1.0)

    def _ratios(self, block: Steps) -> Floats:
        if self._candidate.policy is None:
            return np.ones(len(block.pair))
        known, logged = len(block.action_prob) > 0, self._candidate.behavior[block.pair]
        if known:  # An action that was taken had a chance, even if that was rounded to 0.
            logged = np.where(block.action_prob > 0, block.action_prob, logged)
        ratios = self._candidate.policy[block.pair] / logged
        self.is_behavior &= known and bool(np.abs(ratios - 1).max() < _SAME_PROBABILITY)
        return ratios

    @property
    def effective_episodes(self) -> float:
        """The square of the sum of the episodes' weights, over the sum of their squares."""
        return float(ratio(self._whole.sums[0] ** 2, self._squared.sums[0])[0])

    def estimates(self) -> dict[str, float]:
        """Needs `per_step`. An estimate is NaN or infinite where the weights give none."""
        steps, gamma = self._by_step, self._candidate.gamma
        start = self._start_value / self._episodes
        with np.errstate(all="ignore"):
            log_discount = np.append(0.0, np.arange(1, len(steps.peak)) * np.log(gamma))
            ended = np.append(-np.inf, np.logaddexp.accumulate(self._ended.logarithm())[:-1])
            total = np.logaddexp(steps.logarithm(), ended)
            plain = np.exp(steps.peak + log_discount - math.log(self._episodes))
            weighted = np.nan_to_num(np.exp(steps.peak + log_discount - total))
            weight, weighed_return = self._whole.sums[:, 0]
            return {
                "is": weighed_return * np.exp(self._whole.peak[0] - math.log(self._episodes)),
                "wis": weighed_return / weight,
                "pdis": (plain * steps.sums[1]).sum(),
                "wpdis": (weighted * steps.sums[1]).sum(),
                "dr": start + (plain * steps.sums[2]).sum(),
                "wdr": start + (weighted * steps.sums[2]).sum(),
            }


class _Sums:
    """Weighted sums of a few columns by group. A group's true sums are `sums` * exp(`peak`)."""

    def __init__(self, columns: int) -> None:
        self.peak = np.full(1, -np.inf)
        self.sums = np.zeros((columns, 1))

    def add(self, group: Array, log_weight: Floats, *columns: Floats | float) -> None:
        more = max(group.max(initial=0) + 1 - len(self.peak), 0)
        before = np.append(self.peak, np.full(more, -np.inf))
        self.peak = before.copy()
        np.maximum.at(self.peak, group, log_weight)
        unit = np.nan_to_num(self.peak, neginf=0.0)
        self.sums = np.pad(self.sums, ((0, 0), (0, more))) * np.exp(before - unit)
        weight = np.exp(log_weight - unit[group])
        for sums, column in zip(self.sums, columns, strict=True):
            sums += sum_by(group, weight * column, len(sums))

    def logarithm(self) -> Floats:
        """Of the sums of the first column."""
        logarithm: Floats = self.peak + np.log(self.sums[0])
        return logarithm


class _Rows(NamedTuple):
    """Each row's place in its episode, and the weight and discounted reward up to there."""

    step: Array
    log_weight: Floats
    total: Floats


@kernel
def _follow(
    log_ratio: Floats, reward: Floats, block: Steps, gamma: float, running: Floats, rows: _Rows
) -> None:
    """`running` carries an episode from block to block."""
    step, log_weight, total, discount = int(running[0]), running[1], running[2], running[3]
    for i in range(len(reward)):
        if step == 0:
            log_weight, total, discount = -math.inf if block.midway[i] else 0.0, 0.0, 1.0
        log_weight += log_ratio[i]
        total += discount * reward[i]
        discount = discount * gamma if discount > _NEGLIGIBLE else 0.0
        rows.step[i], rows.log_weight[i], rows.total[i] = step, log_weight, total
        step = 0 if block.last[i] else step + 1
    running[0], running[1], running[2], running[3] = step, log_weight, total, discount
