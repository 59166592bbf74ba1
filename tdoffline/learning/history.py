"""The learning curve: how the TD error, and the distance from a reference, fall during replay."""

from dataclasses import dataclass

import numpy as np

from tdoffline.core.arrays import Floats, sum_by
from tdoffline.core.counts import Counts
from tdoffline.core.errors import DataError
from tdoffline.core.matching import positions
from tdoffline.core.model import Model
from tdoffline.learning.methods import Settings, Target

POINTS = 200


@dataclass(frozen=True)
class Point:
    """`replayed` counts rows, so a batch sweep adds the whole log.

    `td_error` is the mean absolute error of the updates since the point before. `rmse` is the root
    mean square distance of the state values from the reference's.
    """

    replayed: int
    td_error: float | None
    rmse: float | None


class History:
    """Collects the points of one replay."""

    def __init__(
        self, counts: Counts, settings: Settings, policy: Floats, reference: Model | None
    ) -> None:
        self.points: list[Point] = []
        self._mdp, self._policy, self._settings = counts.mdp, policy, settings
        self._truth = None
        if reference:
            known = reference.by_state().drop_nulls("value")
            self._state = positions(known["state"], counts.states)
            self._truth = known["value"].to_numpy()
            if (self._state < 0).all():
                raise DataError("The reference model has none of the log's states.")

    def add(self, replayed: float, td_error: float | None, q: Floats) -> None:
        finite = td_error is not None and np.isfinite(td_error)
        self.points.append(Point(round(replayed), td_error if finite else None, self._rmse(q)))

    def _rmse(self, q: Floats) -> float | None:
        if self._truth is None:
            return None
        mdp, acted = self._mdp, self._mdp.acted_from
        # The extra element serves the states that the log never reached.
        value = np.full(
            mdp.states + 1, self._settings.init if self._settings.allow_unlogged else np.nan
        )
        if self._settings.method.target == Target.GREEDY:
            value[:-1][acted] = np.fmax.reduceat(q, mdp.first_pair[:-1][acted])
        else:
            shares = np.where(self._policy > 0, self._policy * q, 0.0)
            value[:-1][acted] = sum_by(mdp.state, shares, mdp.states)[acted]
        errors = value[self._state] - self._truth
        errors = errors[np.isfinite(errors)]
        return float(np.sqrt(np.mean(errors**2))) if len(errors) else None
