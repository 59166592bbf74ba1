"""Policy files: `state, action` and optionally `probability`, whether typed or learned."""

import contextlib
import itertools
import logging
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from tdoffline.core.arrays import Floats
from tdoffline.core.errors import DataError
from tdoffline.core.matching import label_text
from tdoffline.core.mdp import MDP
from tdoffline.core.model import Model
from tdoffline.core.policy import Policy
from tdoffline.core.scene import Scene
from tdoffline.data import values
from tdoffline.data.bins import joined
from tdoffline.data.columns import Roles, find_roles, name_key, require, role_of
from tdoffline.data.labels import typed_text
from tdoffline.data.sources import Data, open_table
from tdoffline.data.table import Batch, Table

TYPING_ERROR = 0.011  # Three times 0.33 is meant as 1.
_HINT = (
    "A policy has state (or a column for each of its parts), action (or action.NAME for each of "
    "its parts) and maybe probability."
)
_ACTION_PART = "action."


@dataclass(frozen=True)
class _Written(Policy):
    """A policy whose state columns are only known for sure once the states are at hand."""

    source: Table = field(repr=False)
    roles: Roles
    spare: list[str]
    noted: set[str] = field(default_factory=set)

    def on(
        self, mdp: MDP, states: pl.Series, actions: pl.Series, scene: Scene | None = None
    ) -> Floats:
        roles = self.roles | {"state": self._state_columns(states.dtype)}
        same = roles == self.roles
        table = self.table if same else _checked(self.name, self.source, roles)
        policy = Policy(self.name, table)
        chances = policy.on(mdp, states, actions, scene)
        if self.source.is_text:
            self._note_unknown(policy, "state", states, scene.state_names if scene else ())
            self._note_unknown(policy, "action", actions, scene.action_names if scene else ())
        return chances

    def _note_unknown(
        self, policy: Policy, role: str, labels: pl.Series, names: tuple[str, ...]
    ) -> None:
        """A slip in typing would otherwise change the result without a word."""
        typed = policy.table[role]
        unknown = typed.filter(policy._ids(role, labels, names) < 0).unique(maintain_order=True)
        if len(unknown) and role not in self.noted:
            self.noted.add(role)
            logging.getLogger("tdoffline").warning(
                "%s: %d of its %ss, such as %a, never occur. Check the spelling if they should.",
                *(self.name, len(unknown), role, unknown[0]),
            )

    def _state_columns(self, dtype: pl.DataType) -> list[str]:
        """Parts are matched by name. They go by position only if the states' parts have none."""
        whole = [column for column in self.spare if role_of(column) == "state"]
        if not isinstance(dtype, pl.Struct):
            return self.roles["state"] if dtype.is_nested() or not whole else whole
        by_key = {name_key(column): column for column in self.spare}
        parts = [part.name for part in dtype.fields]
        if all(name_key(part) in by_key for part in parts):
            return [by_key[name_key(part)] for part in parts]
        nested = any(self.source.schema[column].is_nested() for column in whole)
        if nested or all(map(str.isdigit, parts)):
            return self.roles["state"]
        raise DataError(
            f"{self.name} needs a column for each part of the state: {', '.join(parts)}. "
            f"It has {', '.join(self.source.schema)}."
        )


def read_policy(source: Data) -> Policy:
    """The policy of a file, a frame or a model."""
    is_model = isinstance(source, Model)
    table = open_table(source.table if is_model else source)
    name = "the model" if is_model else table.name
    columns = list(table.schema)
    roles = find_roles(name, columns, {}, ("action", "probability"))
    if parts := [column for column in columns if column.lower().startswith(_ACTION_PART)]:
        roles.setdefault("action", parts)
    require(name, columns, roles, "action", _HINT)
    used = {*table.partition, *itertools.chain(*roles.values())}
    spare = [column for column in columns if column not in used]
    whole = find_roles(name, columns, {}, ("state",)).get("state")
    if not spare:
        require(name, columns, roles, "state", _HINT)

    def reading(state: list[str]) -> Policy:
        chosen = roles | {"state": state}
        return _Written(name, _checked(name, table, chosen), table, chosen, spare)

    try:
        return reading(whole or spare)
    except DataError:
        # The other columns may be parts of the state, or only remarks.
        frame = table.whole().frame
        filled = [column for column in spare if not frame[column].has_nulls()]
        if filled and not (is_model or table.metadata):
            with contextlib.suppress(DataError):
                return reading(filled)
        raise


def _checked(name: str, table: Table, roles: Roles) -> pl.DataFrame:
    """`state, action, probability`, with each state's probabilities summing to 1."""
    batch = table.whole()

    def labels(role: str) -> pl.Series:
        parts = [values.filled(batch, column) for column in roles[role]]
        parts = list(map(typed_text, parts)) if table.is_text else parts
        if role == "action":
            parts = [part.alias(part.name[len(_ACTION_PART) :]) for part in parts]
        return joined(parts)

    given = "probability" in roles
    chance = (
        values.probabilities(batch, roles["probability"][0]) if given else np.ones(len(batch.frame))
    )
    frame = pl.DataFrame(
        {"state": labels("state"), "action": labels("action"), "probability": chance}
    )
    if not given:
        _refuse_repeats(batch, frame, roles["state"][0])
    total = frame.select(pl.col("probability").sum().over("state")).to_series()
    wrong = (total > 0) & ((total - 1).abs() > TYPING_ERROR)
    if wrong.any():
        problem = (
            f"the probabilities of state {{value}} sum to {total.filter(wrong)[0]:.4g}, not 1."
        )
        batch.refuse(wrong.to_numpy(), roles["state"][0], problem)
    frame = frame.with_columns(pl.col("probability") / total).filter(total > 0)
    if not len(frame):
        raise DataError(f"{name} gives no action a probability above 0.")
    return frame


def _refuse_repeats(batch: Batch, frame: pl.DataFrame, column: str) -> None:
    repeated = ~label_text(frame["state"]).is_first_distinct()
    if repeated.any():
        problem = "state {value} comes twice. Keep one row, or add a probability column."
        batch.refuse(repeated.to_numpy(), column, problem)
