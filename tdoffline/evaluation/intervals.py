"""Limits for a fitted value, from a few linear solves and no resampling.

If a policy visits a pair d times, and the pair's n rows have TD targets of variance v, the pair
adds d^2 v / n to the variance of the estimate (the delta method). The starts add theirs.

That is too narrow on a thin log, which has not yet shown its rare outcomes. So each limit is taken
in a model that leans its way, as Wilson's interval for a proportion does:

- Unlogged actions, unknown states and endless loops earn the worst return, or the best.
- About one imagined row has the worst target, or the best. It is shared among the pairs on which
  the estimate depends most.
"""

import dataclasses
import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from tdoffline.core.arrays import Floats, ratio
from tdoffline.dp.chain import of_policy, transposed
from tdoffline.dp.linear import System
from tdoffline.evaluation.fitted import Fit
from tdoffline.evaluation.sample import Range

_IMAGINED_ROWS = 0.8  # At the level of 95%. Like Wilson's, they grow with the square of z.
_Z95 = 1.96
_SAFETY = 1.05  # The standard error is itself an estimate.


class Margins(NamedTuple):
    """How far an interval reaches on each side of its estimate."""

    below: float
    above: float


@dataclass(frozen=True)
class _Values:
    """What a policy is worth and where it goes, in the fitted model or in one that leans."""

    fit: Fit
    value: Floats
    visits: Floats

    @property
    def row_weight(self) -> Floats:
        """How much the estimate moves with the target of one row of each pair."""
        evidence = self.fit.known.evidence
        return self.visits[evidence.mdp.state] * self.fit.logged / evidence.visits

    def choice_effect(self, q: Floats) -> Floats:
        """How much it moves because a row took this action, where it follows the behavior."""
        evidence = self.fit.known.evidence
        weight = ratio(self.visits * self.fit.follows, evidence.state_visits)
        return weight[evidence.mdp.state] * evidence.advantage(q)

    @property
    def start_effect(self) -> Floats:
        start = self.fit.known.start
        return self.value - float(np.average(self.value, weights=start))


def margins(fit: Fit, level: float, *, gaps_by_chance: bool) -> Margins:
    """The limits keep within the possible returns.

    `gaps_by_chance` says that the behavior policy is known to take the actions that this log
    lacks. They then count as noise, like one more row of their state, and not as the worst or best.
    """
    z = -NormalDist().inv_cdf((1 - level) / 2)
    returns, targets = _extremes(fit)
    bounds, gaps = returns, 0.0
    if gaps_by_chance:
        evidence = fit.known.evidence
        variance = evidence.variances(*evidence.targets(_fitted(fit).value), borrowed=1)[1]
        bounds, gaps = targets, ((fit.visits * fit.unlogged) ** 2 * variance).sum()
        fit = dataclasses.replace(fit, follows=fit.follows + fit.unlogged)
    leverage = _fitted(fit).row_weight ** 2
    imagined = _IMAGINED_ROWS * (z / _Z95) ** 2 * leverage / leverage.sum()

    def limit(sign: int, bound: float, target: float) -> float:
        estimate, variance = _leaning(fit, imagined, bound, target)
        return float(np.clip(estimate + sign * z * _SAFETY * math.sqrt(variance + gaps), *returns))

    low, high = limit(-1, bounds.low, targets.low), limit(1, bounds.high, targets.high)
    return Margins(max(fit.estimate - low, 0.0), max(high - fit.estimate, 0.0))


def gain_margins(fit: Fit, own: Margins, behavior: Margins) -> Margins:
    """For the gain over the behavior policy, from the two intervals (Zou and Donner, 2008)."""
    one, other = _fitted(fit), _fitted(fit.known.behavior)
    scale = math.sqrt(_variance(one) * _variance(other))
    correlation = min(_covariance(one, other) / scale, 1.0) if scale else 0.0

    def combined(a: float, b: float) -> float:
        return math.sqrt(max(a * a + b * b - 2 * correlation * a * b, 0.0))

    return Margins(combined(own.below, behavior.above), combined(own.above, behavior.below))


def _fitted(fit: Fit) -> _Values:
    return _Values(fit, np.nan_to_num(fit.value), fit.visits)


def _extremes(fit: Fit) -> tuple[Range, Range]:
    """The range of the returns, and the narrower one of the rows' targets."""
    known, mdp = fit.known, fit.known.evidence.mdp
    ahead = np.where(mdp.terminated, 0.0, known.evidence.gamma * fit.value[mdp.next_state])
    target = mdp.reward + ahead
    # Mean rewards hide the extreme ones.
    hidden = 2 * math.sqrt(known.evidence.reward_scatter.sum() / known.evidence.visits.sum())
    given, reached = known.sample.returns, fit.value[fit.visits > 0]
    returns = Range(min(given.low, reached.min()), max(given.high, reached.max()))
    if known.sample.returns_are_given:
        return returns, returns
    low, high = np.nanmin(target) - hidden, np.nanmax(target) + hidden
    return returns, Range(max(low, returns.low), min(high, returns.high))


def _leaning(fit: Fit, imagined: Floats, bound: float, target: float) -> tuple[float, float]:
    """The estimate and its variance in the model that leans one way."""
    known, evidence = fit.known, fit.known.evidence
    reached = fit.visits > 0
    known_part = fit.logged * (1 - known.lost) * reached[evidence.mdp.state]
    imagined_share = imagined / (evidence.visits + imagined)
    to_bound = np.maximum(1 - evidence.per_state(known_part), 0.0)
    to_target = evidence.per_state(known_part * imagined_share)

    chain = of_policy(known.table, known_part * (1 - imagined_share))
    leaves = (to_bound + to_target) * (evidence.per_state(known_part) > 0)
    chain = chain._replace(
        leak=chain.leak + leaves,
        diagonal=chain.diagonal + leaves,
        reward=chain.reward + to_bound * bound + to_target * target,
    )
    value = System(chain).solve(np.nan_to_num(fit.value))[0]
    visits = System(transposed(chain, known.start)).solve(fit.visits)[0]
    estimate = (known.start * value).sum() + (1 - known.start.sum()) * bound
    return float(estimate), _variance(_Values(fit, value, visits), imagined, target)


def _variance(one: _Values, imagined: Floats | float = 0.0, target: float = 0.0) -> float:
    evidence = one.fit.known.evidence
    q, scatter = evidence.targets(one.value)
    scatter = evidence.pair_scatter(q, scatter)
    scatter += imagined * (target - q) ** 2 * evidence.visits / (evidence.visits + imagined)
    scatter *= evidence.visits / (evidence.visits + 1)  # As in a Dirichlet posterior.
    return _sum_of_products(one, one, scatter, one.choice_effect(q) ** 2)


def _covariance(one: _Values, other: _Values) -> float:
    evidence = one.fit.known.evidence
    q, products = evidence.targets(one.value, other.value)
    choices = one.choice_effect(q) * other.choice_effect(evidence.targets(other.value)[0])
    return _sum_of_products(one, other, products, choices)


def _sum_of_products(one: _Values, other: _Values, outcomes: Floats, choices: Floats) -> float:
    """Outcomes, the behavior policy's choices and the starts are independent sources of noise."""
    known = one.fit.known
    rows = one.row_weight * other.row_weight * outcomes + known.evidence.visits * choices
    starts = known.start * one.start_effect * other.start_effect
    return float(rows.sum() + starts.sum() / max(known.sample.episodes - 1, 1))
