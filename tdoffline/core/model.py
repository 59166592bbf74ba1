"""A table of values, with what is needed to explain it and to apply it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from tdoffline.core.arrays import Array, Floats
from tdoffline.core.mdp import MDP
from tdoffline.core.scene import Scene


@dataclass(frozen=True, kw_only=True)
class Model:
    """`table` is `state, action, q, visits, probability`, or `state, value, visits`.

    `command` makes the model again. `columns` and `bins` say how a log was read. `notes` are what
    a reader should know before trusting it. `details` holds whatever else was stored with it.
    """

    table: pl.DataFrame = field(repr=False)
    algo: str
    gamma: float
    command: str = ""
    scene: Scene | None = None
    columns: Mapping[str, list[str]] = field(default_factory=dict)
    bins: Mapping[str, list[float]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    details: Mapping[str, Any] = field(default_factory=dict, repr=False)

    @property
    def has_actions(self) -> bool:
        return "action" in self.table.columns

    def by_state(self) -> pl.DataFrame:
        """One row per state: its likeliest `action` (if any), its `value` and its `visits`."""
        if not self.has_actions:
            return self.table
        chance, q = pl.col("probability"), pl.col("q")
        known = pl.when(q.is_not_null()).then(chance).sum()
        return self.table.group_by("state", maintain_order=True).agg(
            action=pl.when(chance.max() > 0).then(pl.col("action").get(chance.arg_max())),
            value=pl.when(known > 0).then((chance * q).sum() / known),
            visits=pl.col("visits").sum(),
        )


def action_value_table(
    mdp: MDP, states: pl.Series, actions: pl.Series, *, q: Floats, visits: Array, policy: Floats
) -> pl.DataFrame:
    """A row for each pair of `mdp`, with labels for ids and null for NaN."""
    return pl.DataFrame(
        {
            "state": states.gather(mdp.state),
            "action": actions.gather(mdp.action),
            "q": pl.Series(q + 0.0, nan_to_null=True),
            "visits": _whole_if_possible(visits),
            "probability": policy,
        }
    )


def state_value_table(states: pl.Series, *, value: Floats, visits: Array) -> pl.DataFrame:
    """A row for each of `states`, with null for NaN."""
    values = pl.Series(value + 0.0, nan_to_null=True)
    return pl.DataFrame({"state": states, "value": values, "visits": _whole_if_possible(visits)})


def _whole_if_possible(visits: Array) -> Array:
    whole = visits.astype(np.int64)
    return whole if np.array_equal(whole, visits) else visits
