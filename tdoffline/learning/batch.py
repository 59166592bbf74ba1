"""One-step batch replay: the TD update's fixed point over a log (Sutton and Barto, section 6.3).

At that point each value equals the mean of its targets, which is the Bellman equation of the MDP
that the log's counts describe. So a solver finds it directly, with no step size.
"""

import dataclasses
from dataclasses import dataclass

import numpy as np

from tdoffline.core.arrays import Flags, Floats, Longs, ranges
from tdoffline.core.counts import Counts
from tdoffline.core.errors import DataError
from tdoffline.core.mdp import MDP
from tdoffline.core.steps import NO_ACTION, UNLOGGED
from tdoffline.dp.control import optimize
from tdoffline.dp.greedy import greedy
from tdoffline.dp.prediction import evaluate
from tdoffline.dp.solution import Solution, naming_states
from tdoffline.learning.methods import Target
from tdoffline.learning.steps import pairs_of
from tdoffline.learning.unknown import restricted, usable_outcomes, with_floor


@dataclass(frozen=True)
class Equation:
    """A method's Bellman equation, as an MDP that a solver can take.

    Its pair `p` stands for the pair `origin[p]` of `counts`, or for none if that is past their end.
    `policy` is None for control. `usable` marks the outcomes of `counts` that were not left out.
    """

    counts: Counts
    gamma: float
    mdp: MDP
    origin: Longs
    policy: Floats | None
    usable: Flags

    @classmethod
    def of(cls, counts: Counts, gamma: float, target: Target, policy: Floats) -> "Equation":
        """`policy` is what Expected Sarsa averages over, and Sarsa where it has no next action."""
        if target == Target.GREEDY:
            mdp = with_floor(counts, gamma)
            return cls(
                counts, gamma, mdp, np.arange(mdp.pairs), None, np.ones(len(counts.count), bool)
            )
        mdp, origin = counts.mdp, np.arange(counts.mdp.pairs)
        if target == Target.SARSA:
            mdp, origin = _chain_of_pairs(counts)
            policy = np.append(np.ones(counts.mdp.pairs), policy[origin[counts.mdp.pairs :]])
        usable = usable_outcomes(mdp, policy)
        if not usable.any():
            raise DataError(
                "Every row leads in the end to a state or action that the log never acts from, so "
                "nothing can be valued. If episodes end there, add a terminated column."
            )
        mdp, kept = restricted(mdp, usable)
        policy = mdp.normalized(policy[kept])
        return cls(counts, gamma, mdp, origin[kept], policy, usable[: len(counts.count)])

    def solve(self) -> Solution:
        """The solution, with `q` and `policy` over the pairs of the counts."""
        with naming_states(self._label):
            if self.policy is None:
                found = optimize(self.mdp, self.gamma)
            else:
                found = evaluate(self.mdp, self.policy, self.gamma)
        q, policy = self._per_logged_pair(found.q), self._per_logged_pair(found.policy)
        return dataclasses.replace(found, q=q, policy=policy)

    def greedy(self, q: Floats) -> Floats:
        """The greedy policy for any values of the logged pairs."""
        policy = greedy(self.mdp, np.append(q, 0.0)[self.origin], self.gamma)
        return self._per_logged_pair(policy)

    def following(self, policy: Floats) -> "Equation":
        """A control equation with its maximum replaced by `policy`."""
        return dataclasses.replace(self, policy=np.append(policy, 1.0)[self.origin])

    def paying(self, reward: Floats) -> "Equation":
        """The same equation with another reward for each logged pair."""
        paid = np.append(reward, 0.0)[self.origin][self.mdp.pair]
        return dataclasses.replace(self, mdp=dataclasses.replace(self.mdp, reward=paid))

    @property
    def valued(self) -> Flags:
        """The logged pairs that have rows left."""
        return ~np.isnan(self._per_logged_pair(np.zeros(self.mdp.pairs)))

    def _per_logged_pair(self, values: Floats) -> Floats:
        if self.mdp is self.counts.mdp:
            return values
        spread = np.full(self.counts.mdp.pairs + 1, np.nan)
        spread[self.origin] = values
        return spread[:-1]

    def _label(self, state: int) -> object:
        logged = int(self.counts.mdp.state[self.origin[self.mdp.first_pair[state]]])
        labels = self.counts.states  # A double method has each state twice.
        return labels[logged % len(labels)]


def _chain_of_pairs(counts: Counts) -> tuple[MDP, Longs]:
    """Sarsa steps from pair to pair, so each pair becomes a state with one action.

    After them come the states that are reached with no next action, with copies of their pairs,
    and last a state without actions, which stands for every unlogged pair.
    """
    mdp = counts.mdp
    following = pairs_of(mdp, mdp.next_state, counts.next_action)
    averaged = (following == NO_ACTION) & ~mdp.terminated
    states, place = np.unique(mdp.next_state[averaged], return_inverse=True)
    following[following == UNLOGGED] = mdp.pairs + len(states)
    following[averaged] = mdp.pairs + place
    following[mdp.terminated] = 0

    copies, first_copy = ranges(mdp.first_pair, states)
    origin = np.append(np.arange(mdp.pairs), copies)
    first_pair = np.concatenate([np.arange(mdp.pairs), mdp.pairs + first_copy, [len(origin)]])
    return dataclasses.replace(mdp, next_state=following).regrouped(origin, first_pair), origin
