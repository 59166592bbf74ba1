"""Logged action probabilities, held against how often the actions were really taken.

If they are right, the sum of 1 / probability over the rows of a pair estimates the visits to its
state, even when the policy changes as it runs.
"""

from dataclasses import dataclass

import numpy as np

from tdoffline.core.arrays import Array, Floats, Ids, sum_by
from tdoffline.core.sorting import stable_order
from tdoffline.data.rows import Rows
from tdoffline.learning.tally import Tally

_FLOOR = 1e-12
_STANDARD_ERRORS = 5.0
_LEAST_GAP = 0.02
_ENOUGH_VISITS = 30


@dataclass(frozen=True)
class Behavior:
    """`mean_gap` lies between an action's share of its state's rows and its logged probability.

    It is None if no state has 30 rows. `rows_at_odds` are those of the states where some gap is
    beyond chance, or whose probabilities add up to more than 1.
    """

    mean_gap: float | None
    rows_at_odds: int
    zero_probabilities: int
    least_probability: float


def probability_rows(rows: Rows) -> Rows:
    """Rows for a tally of 1 / probability, by pair and by the probability's leading bits."""
    chance = np.maximum(rows.action_prob.astype(np.float32), np.float32(_FLOOR))
    level, end = chance.view(np.int32) >> 19, np.zeros(len(chance), np.uint8)
    return Rows(
        rows.state,
        rows.action,
        np.reciprocal(chance, dtype=np.float64),
        level,
        end,
        weight=rows.weight,
    )


def behavior_of(tally: Tally) -> Behavior:
    """`tally` holds `probability_rows`."""
    levels = tally.rows()
    levels = levels.take(stable_order(levels.state, levels.action))
    opens = np.append(True, (np.diff(levels.state) != 0) | (np.diff(levels.action) != 0))
    pair, state = np.cumsum(opens) - 1, levels.state[opens]
    each = levels.reward / levels.weight
    taken, inverse, squares = (
        sum_by(pair, values, len(state))
        for values in (levels.weight, levels.reward, levels.reward * each)
    )
    visits, logged = _state_sums(state, taken), taken / inverse
    gap = taken / visits - logged
    steady = _state_sums(state, np.bincount(pair) - 1.0) == 0

    too_often = inverse - visits > _STANDARD_ERRORS * np.sqrt(squares)
    spread = np.sqrt(visits * logged * np.abs(1 - logged) + 1)
    # A changing policy may give an action up, so only a steady one can take it too seldom.
    too_seldom = steady & (-gap * visits > _STANDARD_ERRORS * spread)
    odd = (too_often | too_seldom) & (np.abs(gap) > _LEAST_GAP)
    # Rare actions are left out of the sum, since a changing policy may look steady by them.
    odd |= steady & (_state_sums(state, logged * (taken > 2)) > 1.1)

    judged = visits >= _ENOUGH_VISITS
    zero = each > 0.9 / _FLOOR
    return Behavior(
        mean_gap=float(np.average(abs(gap[judged]), weights=taken[judged]))
        if judged.any()
        else None,
        rows_at_odds=round(taken[_state_sums(state, odd * 1.0) > 0].sum()),
        zero_probabilities=round(levels.weight[zero].sum()),
        least_probability=0.0 if zero.any() else float(f"{1 / each.max():.4g}"),
    )


def _state_sums(state: Ids, values: Array) -> Floats:
    return sum_by(state, values, 0)[state]
