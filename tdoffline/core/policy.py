"""A policy over labels, and how it falls on the pairs of an MDP."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tdoffline.core.arrays import Floats, sum_by
from tdoffline.core.errors import DataError
from tdoffline.core.matching import label_text, positions
from tdoffline.core.mdp import MDP
from tdoffline.core.scene import Scene


@dataclass(frozen=True)
class Policy:
    """`table` is `state, action, probability`; each state's probabilities sum to 1."""

    name: str
    table: pl.DataFrame

    def on(
        self, mdp: MDP, states: pl.Series, actions: pl.Series, scene: Scene | None = None
    ) -> Floats:
        """The probability of each pair of `mdp`, whose ids have the labels `states` and `actions`.

        A state's sum falls short of 1 by what the policy gives to actions that `mdp` lacks there,
        and is 0 where the policy does not name the state. The names in `scene` may stand for ids.
        """
        state = self._ids("state", states, scene.state_names if scene else ())
        action = self._ids("action", actions, scene.action_names if scene else ())
        keys = mdp.state.astype(np.int64) * len(actions) + mdp.action
        wanted = state * len(actions) + action
        pair = np.minimum(np.searchsorted(keys, wanted), mdp.pairs - 1)
        found = (state >= 0) & (action >= 0) & (keys[pair] == wanted)
        return sum_by(pair[found], self.table["probability"].to_numpy()[found], mdp.pairs)

    def _ids(self, role: str, labels: pl.Series, names: tuple[str, ...]) -> np.ndarray:
        typed = self.table[role]
        ids = positions(typed, labels)
        if names and typed.dtype == pl.String:
            numbers = {name.lower(): str(number) for number, name in enumerate(names)}
            named = positions(typed.str.to_lowercase().replace(numbers), labels)
            ids = np.where(ids >= 0, ids, named)
        if (ids < 0).all():
            raise DataError(
                f"{self.name}: none of its {role}s, such as {label_text(typed)[0]!r}, is among "
                f"those at hand, such as {label_text(labels.head(1))[0]!r}. Use the same labels."
            )
        return ids.astype(np.int64)
