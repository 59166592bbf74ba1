"""A log folded into its distinct transitions."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from tdoffline.core.arrays import Flags, Floats, Ids, sum_by
from tdoffline.core.mdp import MDP


@dataclass(frozen=True)
class Counts:
    """All that one-step batch replay needs of a log.

    `mdp` is the maximum-likelihood model: each outcome is one distinct transition, with its mean
    reward. `count` and `next_action` (-1 for none) have an element per outcome. Ids index `states`
    and `actions`, which hold the labels in ascending order. A fold without actions has one action.
    `least_reward` is at most 0. A terminated outcome's next state is the state that it left.
    """

    mdp: MDP
    count: Floats
    next_action: Ids
    states: pl.Series
    actions: pl.Series
    least_reward: float

    @cached_property
    def visits(self) -> Floats:
        """How often each pair was logged."""
        return sum_by(self.mdp.pair, self.count, self.mdp.pairs)

    @cached_property
    def behavior(self) -> Floats:
        """The logged policy, as far as the log shows it."""
        return self.mdp.normalized(self.visits)

    @cached_property
    def to_unknown(self) -> Flags:
        """The outcomes that go on, but to a state that the log never acts from."""
        return ~self.mdp.terminated & ~self.mdp.acted_from[self.mdp.next_state]
