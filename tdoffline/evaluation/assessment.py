"""All that a log says about one policy."""

import dataclasses
import math
from dataclasses import dataclass, field

import numpy as np

from tdoffline.core.errors import UsageError
from tdoffline.dp.backup import action_values
from tdoffline.dp.solution import naming_states
from tdoffline.evaluation.fitted import Fit, Known
from tdoffline.evaluation.importance import Candidate, Weighing
from tdoffline.evaluation.intervals import Margins, gain_margins, margins
from tdoffline.evaluation.target import Target

Interval = tuple[float, float]

_MOST_UNLOGGED = 0.5
_MOST_ENDLESS = 0.1
_LEAST_ROWS = 10
_ROUNDING = 1e-6


@dataclass(frozen=True, kw_only=True)
class Assessment:
    """A policy's expected return, and its `gain` over the behavior policy's.

    `reason` says why there is no `interval`, or no `estimate`. `effective_sample_size` counts
    episodes, as importance sampling weighs them, and `effective_rows` rows, as the headline does.
    The shares are of the policy's visits. `estimates` has every estimator, if they were asked for.
    """

    estimate: float | None = None
    interval: Interval | None = None
    reason: str | None = None
    behavior_value: float | None = None
    gain: float | None = None
    gain_interval: Interval | None = None
    effective_sample_size: float | None = None
    effective_rows: float | None = None
    unlogged_share: float | None = None
    rare_share: float | None = None
    unnamed_share: float | None = None
    cross_fitted: bool = False
    estimates: dict[str, float | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Question:
    """The intervals' confidence, and whether to run every estimator."""

    level: float = 0.95
    all_estimators: bool = False

    def __post_init__(self) -> None:
        if not 0 < self.level < 1:
            raise UsageError(f"--level must lie between 0 and 1, such as 0.95, not {self.level}.")


def assess(
    known: Known, target: Target, question: Question, *, gaps_by_chance: bool = False
) -> Assessment:
    """See `margins` for `gaps_by_chance`."""
    if not known.start.any():
        return Assessment(
            reason="Every episode leads to a state that the log never acts from. If episodes end "
            "there, add a terminated column."
        )
    with naming_states(known.sample.counts.states.item):
        fit, behavior = known.fit(target), known.behavior
    weighing = Weighing(
        _candidate(fit, target), known.sample.steps(), per_step=question.all_estimators
    )
    estimate = _finite(fit.estimate) if fit.unlogged_share <= _MOST_UNLOGGED else None
    gain = None if estimate is None else _finite(estimate - behavior.estimate)
    found = Assessment(
        estimate=estimate,
        reason=_objection(fit),
        behavior_value=_finite(behavior.estimate),
        gain=gain,
        effective_sample_size=weighing.effective_episodes,
        effective_rows=fit.effective_rows,
        unlogged_share=fit.unlogged_share,
        rare_share=fit.rare_share,
        unnamed_share=0.0 if target.is_behavior else fit.share(target.follows),
        estimates=_estimates(fit, weighing) if question.all_estimators else {},
    )
    if found.reason or estimate is None:
        return found
    own = margins(fit, question.level, gaps_by_chance=gaps_by_chance or weighing.is_behavior)
    found = dataclasses.replace(found, interval=_around(estimate, own))
    if gain is None or target.is_behavior or behavior.never_ends:
        return found
    apart = gain_margins(fit, own, margins(behavior, question.level, gaps_by_chance=True))
    return dataclasses.replace(found, gain_interval=_around(gain, apart))


def _objection(fit: Fit) -> str | None:
    """Why no interval can be trusted, if that is so."""
    sample = fit.known.sample
    if fit.unlogged_share > _MOST_UNLOGGED:
        return (
            f"{fit.unlogged_share:.0%} of the policy's visits take actions that were never logged "
            "in that state. Log some episodes that take them."
        )
    if fit.never_ends > _MOST_ENDLESS or math.isnan(fit.estimate):
        return "In the log's counts the policy may go on for ever. Use a --gamma below 1."
    low, high = sample.returns
    beyond = max(low - fit.estimate, fit.estimate - high)
    if sample.returns_are_given and beyond > _ROUNDING * (high - low):
        return (
            f"The estimate lies outside --return-range {low:g} {high:g}. Give the range of a whole "
            "episode's return, not of one reward, or leave it out."
        )
    if low == high:
        return (
            f"Every return in the log is {low:g}, so it does not show what else "
            "can happen. Give --return-range, or log more."
        )
    if (rows := fit.known.evidence.visits[fit.pair_visits > 0].sum()) < _LEAST_ROWS:
        return (
            f"The policy's actions were logged in only {rows:.0f} of the rows, too few to show "
            "how much returns vary. Log more."
        )
    return None


def _candidate(fit: Fit, target: Target) -> Candidate:
    """Pairs and states without a fitted value get the policy's own."""
    known, counts = fit.known, fit.known.sample.counts
    usual = np.nan_to_num(fit.estimate)
    value = np.where(known.evidence.mdp.acted_from, np.nan_to_num(fit.value, nan=usual), usual)
    q = value[counts.mdp.state]
    q[known.kept] = action_values(known.table, value)
    policy = target.chosen + target.follows[counts.mdp.state] * counts.behavior
    return Candidate(
        None if target.is_behavior else policy, counts.behavior, q, value, known.sample.gamma
    )


def _estimates(fit: Fit, weighing: Weighing) -> dict[str, float | None]:
    """Marginalized importance sampling (Xie, Ma and Wang, 2019) weighs a row by its pair's ratio,
    and by its state's visits in the chain that those weighted rows describe.
    """
    known, mdp = fit.known, fit.known.sample.counts.mdp
    weighted = mdp.normalized(weighing.pair_weight)
    with naming_states(known.sample.counts.states.item):
        marginalized = known.fit(Target(weighted, np.zeros(mdp.states)))
    found = {"model": fit.estimate, **weighing.estimates(), "mis": marginalized.estimate}
    return {name: _finite(value) for name, value in found.items()}


def _around(center: float, reach: Margins) -> Interval:
    return float(center - reach.below), float(center + reach.above)


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
