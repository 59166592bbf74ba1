"""How much the TD target, R + gamma V(S'), varies from row to row.

A pair's fitted value is the mean of its rows' targets, so its variance is theirs over their count.
Most pairs of a thin log have too few rows to show that variance, so they borrow their state's, and
states borrow the whole log's.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tdoffline.core.arrays import Flags, Floats, Ids, Longs, ratio, sum_by
from tdoffline.core.jit import kernel
from tdoffline.core.mdp import MDP

_ENOUGH_REPEATS = 5


class _Outcomes(NamedTuple):
    first: Longs
    probability: Floats
    reward: Floats
    next_state: Ids
    terminated: Flags


@dataclass(frozen=True)
class Evidence:
    """A counted MDP, with each pair's rows and the sum of squares that its mean rewards hide."""

    mdp: MDP
    visits: Floats
    reward_scatter: Floats
    gamma: float

    def per_state(self, values: Floats) -> Floats:
        """The sum over each state's pairs."""
        return sum_by(self.mdp.state, values, self.mdp.states)

    @cached_property
    def state_visits(self) -> Floats:
        return self.per_state(self.visits)

    @cached_property
    def behavior(self) -> Floats:
        return self.mdp.normalized(self.visits)

    def best(self, values: Floats) -> Floats:
        """For each pair, the largest of its state's values."""
        largest = np.full(self.mdp.states, -np.inf)
        np.maximum.at(largest, self.mdp.state, values)
        return largest[self.mdp.state]

    def advantage(self, q: Floats) -> Floats:
        """How far each pair's value lies above that of the behavior policy's mix."""
        return q - self.per_state(self.behavior * q)[self.mdp.state]

    def targets(self, value: Floats, other: Floats | None = None) -> tuple[Floats, Floats]:
        """Each pair's mean target, and its rows' sum of squares, or of products with `other`'s."""
        mdp = self.mdp
        outcomes = _Outcomes(
            mdp.first_outcome, mdp.probability, mdp.reward, mdp.next_state, mdp.terminated
        )
        q, product = np.empty(mdp.pairs), np.empty(mdp.pairs)
        ahead = self.gamma * value
        _moments(outcomes, ahead, ahead if other is None else self.gamma * other, q, product)
        return q, product * self.visits + self.reward_scatter

    def pair_scatter(self, q: Floats, scatter: Floats) -> Floats:
        """Each pair's rows times their variance. The state's makes up for the mean's one row."""
        return scatter + self.variances(q, scatter, borrowed=1)[0][self.mdp.state]

    def variances(self, q: Floats, scatter: Floats, borrowed: float) -> tuple[Floats, Floats]:
        """Each state's variance of the target given the action, and whatever the action.

        The whole log's variance counts as `borrowed` more rows in each state.
        """
        rows, actions = self.state_visits, np.diff(self.mdp.first_pair)
        within = self.per_state(scatter)
        total = within + self.per_state(self.visits * self.advantage(q) ** 2)
        freedom = np.maximum(rows - 1, 0)
        overall = total.sum() / max(freedom.sum(), 1)
        # Until a pair is repeated, any difference between actions may be noise.
        repeats = (rows - actions).sum()
        noise = within.sum() / repeats if repeats >= _ENOUGH_REPEATS else overall
        return (
            ratio(within + borrowed * noise, rows - actions + borrowed),
            ratio(total + borrowed * overall, freedom + borrowed),
        )


@kernel
def _moments(outcomes: _Outcomes, one: Floats, other: Floats, q: Floats, product: Floats) -> None:
    """Sums are taken around the first outcome's targets, so that large values do not cancel."""
    for pair in range(len(q)):
        x0 = y0 = sum_x = sum_y = sum_xy = 0.0
        for o in range(outcomes.first[pair], outcomes.first[pair + 1]):
            x = y = outcomes.reward[o]
            if not outcomes.terminated[o]:
                x += one[outcomes.next_state[o]]
                y += other[outcomes.next_state[o]]
            if o == outcomes.first[pair]:
                x0, y0 = x, y
            sum_x += outcomes.probability[o] * (x - x0)
            sum_y += outcomes.probability[o] * (y - y0)
            sum_xy += outcomes.probability[o] * (x - x0) * (y - y0)
        q[pair] = x0 + sum_x
        product[pair] = sum_xy - sum_x * sum_y
