"""Policy iteration that believes a log only as far as its counts allow.

The greedy policy takes whichever action was luckiest. Here an action's true advantage over the
behavior policy is taken to be normal around 0, with a prior that is worth `PRIOR_ROWS` rows. The
fitted advantage of n rows is then shrunk by the weight n / (n + PRIOR_ROWS). The prior counts for
less where the actions, and not chance, explain a state's targets, and for nothing without chance.

- The policy leans to the action whose shrunken advantage is best, after a charge for its
  uncertainty. Near ties are shared as the behavior policy shares them.
- Values are backed up with shrunken advantages too, so luck does not compound along an episode.

Everything is measured in the targets' own standard deviations, so the scale of the rewards does
not matter. The constants are the same for every log.
"""

import math
from dataclasses import dataclass

import numpy as np

from tdoffline.core.arrays import Flags, Floats, ratio
from tdoffline.dp.backup import Table, tabulate
from tdoffline.dp.chain import of_policy, sweep
from tdoffline.dp.cycles import require_some_value
from tdoffline.dp.prediction import evaluate_from
from tdoffline.evaluation.noise import Evidence

PRIOR_ROWS = 48.0
_BACKUP_PRIOR = 0.6  # The full prior, step after step, would hide distant rewards.
_BORROWED_ROWS = 200.0
_CAUTION = 0.33  # The charge, in posterior deviations, for an action that is hardly ever taken.
_FAMILIARITY = 0.7  # The part of that charge that is waived for one that is always taken.
_SOFTNESS = 0.14
_LEAST_SIGNAL = 0.005
_LEAST_ODDS = 1e-4
_ROUNDS = 50
_SWEEPS = 15
_SETTLED = 0.002
_ROUNDING = 1e-9
_SIGNIFICANT = 2.0
_MANY_BETS = 8


@dataclass(frozen=True)
class Improvement:
    """A policy, and the action values by which it was chosen."""

    policy: Floats
    q: Floats


@dataclass(frozen=True)
class _Posterior:
    """Each pair's fitted `advantage`, the `weight` that it deserves, and the `deviation` left.

    `chi_square` sums the squared advantages in standard errors. `resolution` is their rounding.
    """

    q: Floats
    advantage: Floats
    weight: Floats
    deviation: Floats
    chi_square: float
    resolution: Floats

    @classmethod
    def of(cls, evidence: Evidence, value: Floats) -> "_Posterior":
        q, scatter = evidence.targets(value)
        state, advantage = evidence.mdp.state, evidence.advantage(q)
        within, total = evidence.variances(q, scatter, _BORROWED_ROWS)
        resolution = _ROUNDING * np.abs(q) + np.finfo(float).tiny ** 0.25
        prior, noise = total[state] / PRIOR_ROWS, within[state] / evidence.visits
        weight = ratio(prior, prior + noise)
        chi_square = (advantage**2 / np.maximum(noise, resolution**2)).sum()
        return cls(q, advantage, weight, np.sqrt(weight * noise), float(chi_square), resolution)

    @property
    def mean(self) -> Floats:
        return self.weight * self.advantage


def shrinkage(evidence: Evidence) -> Improvement:
    """The default method."""
    table, state = tabulate(evidence.mdp, evidence.gamma), evidence.mdp.state
    backed_up = evidence.behavior
    value = values_of(table, backed_up, np.zeros(evidence.mdp.states))
    for _ in range(_ROUNDS):
        posterior = _Posterior.of(evidence, value)
        policy = _choose(evidence, posterior)
        # Backing up shrunken advantages is evaluating a mix with the behavior policy.
        weight = posterior.weight
        trusted = policy * weight / (weight + _BACKUP_PRIOR * (1 - weight))
        rest = np.maximum(1 - evidence.per_state(trusted), 0.0)
        previous, backed_up = backed_up, trusted + rest[state] * evidence.behavior
        if _settled(evidence, posterior, backed_up - previous):
            break
        value = _nearer_values(table, backed_up, value)
    policy = np.where(_stays(evidence, posterior, policy)[state], evidence.behavior, policy)
    return Improvement(policy, posterior.q - posterior.advantage + posterior.mean)


def values_of(table: Table, policy: Floats, guess: Floats) -> Floats:
    """A policy's values. A state that loses for ever at gamma 1 is put below all the others."""
    value = evaluate_from(table, policy, guess).value
    require_some_value(value[np.diff(table.first_pair) > 0])
    lowest = np.nanmin(value, initial=0.0) + table.reward.min(initial=0.0) * len(value)
    return np.where(np.isnan(value), lowest, value)


def _nearer_values(table: Table, policy: Floats, guess: Floats) -> Floats:
    """A few sweeps are enough between rounds, unless the chain mixes slowly."""
    chain, value, changes = of_policy(table, policy), guess.copy(), []
    order = np.arange(len(value), dtype=np.int32)
    for _ in range(_SWEEPS if chain.diagonal.all() else 0):
        before = value.copy()
        sweep(chain, value, order)
        changes.append(np.ptp(value - before))
        if changes[-1] <= changes[0] / 10:
            return value
    return values_of(table, policy, guess)


def _settled(evidence: Evidence, posterior: _Posterior, change: Floats) -> bool:
    """Whether the last round moved the values by only a sliver of their uncertainty."""
    gain = evidence.state_visits * np.abs(evidence.per_state(change * posterior.advantage))
    doubt = evidence.visits * np.maximum(posterior.deviation, posterior.resolution)
    return bool(gain.sum() <= _SETTLED * doubt.sum())


def _choose(evidence: Evidence, posterior: _Posterior) -> Floats:
    mdp, behavior = evidence.mdp, evidence.behavior
    score = posterior.mean - _CAUTION * (1 - _FAMILIARITY * behavior) * posterior.deviation
    # Where actions differ much, a wrong choice costs much, and it pays to hedge.
    compared = max((evidence.visits * (1 - behavior)).sum(), 1.0)
    signal = np.clip((posterior.chi_square - _freedom(evidence)) / compared, _LEAST_SIGNAL, 1.0)
    temperature = _SOFTNESS * math.sqrt(signal) * posterior.deviation
    gap = evidence.best(score) - score
    gap[gap <= posterior.resolution] = 0.0
    odds = np.exp(-gap / np.maximum(temperature, posterior.resolution))
    return mdp.normalized(behavior * odds * (odds > _LEAST_ODDS))


def _stays(evidence: Evidence, posterior: _Posterior, policy: Floats) -> Flags:
    """The states in which the log gives no ground for leaving the behavior policy.

    Weak evidence is worth acting on if the actions are seen to matter, or if there are enough
    states for the luck of many small bets to even out.
    """
    freedom = _freedom(evidence)
    matter = posterior.chi_square > freedom + _SIGNIFICANT * math.sqrt(2 * freedom)
    gain = evidence.per_state((policy - evidence.behavior) * posterior.mean)
    no_gain: Flags = gain <= evidence.per_state(policy * posterior.resolution)
    return no_gain | (not matter and evidence.mdp.acted_from.sum() < _MANY_BETS)


def _freedom(evidence: Evidence) -> int:
    return evidence.mdp.pairs - int(evidence.mdp.acted_from.sum())
