"""The policy that is being evaluated, as it falls on a log."""

from dataclasses import dataclass

import numpy as np

from tdoffline.core.arrays import Floats, sum_by
from tdoffline.core.matching import positions
from tdoffline.core.policy import Policy
from tdoffline.evaluation.sample import Sample

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Target:
    """A state's choice has three parts, which add up to 1.

    `chosen` is the chance of each logged pair. `follows` is each state's chance of acting as the
    behavior policy would. The rest goes to actions that were never logged in that state.
    """

    chosen: Floats
    follows: Floats

    @property
    def is_behavior(self) -> bool:
        return bool(self.follows.all())

    @classmethod
    def behavior(cls, sample: Sample) -> "Target":
        return cls(np.zeros(sample.counts.mdp.pairs), np.ones(sample.counts.mdp.states))

    @classmethod
    def uniform(cls, sample: Sample) -> "Target":
        """Over all the actions of the log, in every state."""
        mdp = sample.counts.mdp
        return cls(np.full(mdp.pairs, 1 / len(sample.counts.actions)), np.zeros(mdp.states))

    @classmethod
    def of(cls, policy: Policy, sample: Sample) -> "Target":
        """The behavior policy is left in charge of the states that `policy` does not name."""
        counts = sample.counts
        named = positions(counts.states, policy.table["state"].unique()) >= 0
        chosen = policy.on(counts.mdp, counts.states, counts.actions, sample.log.scene)
        named |= sum_by(counts.mdp.state, chosen, counts.mdp.states) > 0
        return cls(chosen, np.where(named, 0.0, 1.0))


def shortfall(mass: Floats) -> Floats:
    """What each probability lacks of 1, beyond rounding."""
    return np.where(mass < 1 - _ROUNDING, 1 - mass, 0.0)
