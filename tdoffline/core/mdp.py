"""A finite Markov decision process, stored sparsely, whether known or counted from a log."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tdoffline.core.arrays import Flags, Floats, Ids, Longs, owners, ranges, sum_by


@dataclass(frozen=True)
class MDP:
    """States own a run of (state, action) pairs, and pairs own a run of outcomes.

    State `s` has the pairs `first_pair[s]:first_pair[s + 1]`, in order of action id. Pair `p` has
    the outcomes `first_outcome[p]:first_outcome[p + 1]`: at least one, with probabilities that are
    positive and sum to 1. A state may have no pairs. Only terminated outcomes lead to such a state
    in an MDP that is handed to a solver.

    Action values and policies are arrays with one element per pair.
    """

    first_pair: Longs
    action: Ids
    first_outcome: Longs
    probability: Floats
    reward: Floats
    next_state: Ids
    terminated: Flags

    @property
    def states(self) -> int:
        return len(self.first_pair) - 1

    @property
    def pairs(self) -> int:
        return len(self.action)

    @cached_property
    def state(self) -> Ids:
        """The state of each pair."""
        return owners(self.first_pair)

    @cached_property
    def pair(self) -> Ids:
        """The pair of each outcome."""
        return owners(self.first_outcome)

    @cached_property
    def acted_from(self) -> Flags:
        """Whether each state has any pair."""
        return np.diff(self.first_pair) > 0

    @cached_property
    def expected_reward(self) -> Floats:
        """The mean reward of each pair."""
        return sum_by(self.pair, self.probability * self.reward, self.pairs)

    def normalized(self, weight: Floats) -> Floats:
        """The policy that takes each pair in proportion to `weight`; all 0 where they all are."""
        total = sum_by(self.state, weight, self.states)[self.state]
        return weight / np.where(total > 0, total, 1.0)

    def regrouped(self, pairs: Longs, first_pair: Longs) -> "MDP":
        """Copies of `pairs`, as the pairs of new states. Their next states stay as they are."""
        outcomes, first_outcome = ranges(self.first_outcome, pairs)
        return MDP(
            first_pair=first_pair,
            action=self.action[pairs],
            first_outcome=first_outcome,
            probability=self.probability[outcomes],
            reward=self.reward[outcomes],
            next_state=self.next_state[outcomes],
            terminated=self.terminated[outcomes],
        )
