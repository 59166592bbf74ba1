"""One table of a log, with its columns understood: from its batches to checked rows."""

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from tdoffline.core.arrays import Codes, Ids
from tdoffline.core.errors import DataError
from tdoffline.data import values
from tdoffline.data.bins import Edges, binned, joined
from tdoffline.data.columns import Chosen, Roles, find_roles, require
from tdoffline.data.labels import Labels
from tdoffline.data.metadata import COMPACTED, MODEL, TRANSITIONS
from tdoffline.data.rows import TERMINATED, TRUNCATED, UNFLAGGED, Need, Rows
from tdoffline.data.table import Batch, Table, reading

_FLAGS = ("terminated", "truncated", "done")


@dataclass(frozen=True)
class Part:
    """`cut_as` gives the name in `bins` of each column that is cut into bins."""

    table: Table
    roles: Roles
    bins: Edges = field(default_factory=dict)
    cut_as: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, table: Table, chosen: Chosen) -> "Part":
        columns = list(table.schema)
        kind = table.metadata.get("kind")
        if kind == MODEL:
            raise DataError(f"{table.name} is a model, not a log of transitions.")
        if kind == COMPACTED:
            chosen = {"weight": "weight"}
        part = cls(table, find_roles(table.name, columns, chosen))
        part.require("state")
        part.require("reward")
        if not part.has("episode", "step", "time", *_FLAGS) or part.has("weight"):
            part.require("next_state")
        return part

    def cut(self, bins: Edges, named: Roles) -> "Part":
        """This part with `bins`, whose columns are those of `named`, applied."""
        cut_as = {
            column: name
            for role in ("state", "action", "next_state", "next_action")
            for column, name in zip(
                self.roles.get(role, []), named.get(role.removeprefix("next_"), []), strict=False
            )
            if any(key == name or key.startswith((f"{name}[", f"{name}.")) for key in bins)
        }
        return dataclasses.replace(self, bins=bins, cut_as=cut_as)

    @cached_property
    def head(self) -> pl.DataFrame:
        """The first rows, as they are stored."""
        with reading(self.table.name):
            return self.table.frame.head(1000).collect()

    def has(self, *roles: str) -> bool:
        """Whether the table has a column for any of `roles`."""
        return any(role in self.roles for role in roles)

    def require(self, role: str, hint: str = "") -> None:
        hint = f"Name it with --column {role}=NAME{hint}."
        require(self.table.name, list(self.table.schema), self.roles, role, hint)

    @property
    def is_ours(self) -> bool:
        """Whether `collect` wrote it, so that every next action is known to be there."""
        return self.table.metadata.get("kind") == TRANSITIONS

    @property
    def clock(self) -> str | None:
        """The role that orders an episode's rows, if any."""
        return next((role for role in ("step", "time") if role in self.roles), None)

    def label_types(self, *roles: str) -> Iterator[pl.DataType]:
        for names in (self.roles[role] for role in roles if role in self.roles):
            types = {name: self._label_type(name) for name in names}
            yield pl.Struct(types) if len(names) > 1 else types[names[0]]

    def _label_type(self, column: str) -> pl.DataType:
        if column in self.cut_as:
            return self._cut(pl.Series(column, dtype=self.table.schema[column])).dtype
        return pl.Unknown() if self.table.is_text else self.table.schema[column]

    def _cut(self, cells: pl.Series) -> pl.Series:
        name = self.cut_as.get(cells.name)
        return cells if name is None else binned(cells, name, self.bins)

    def batches(self, *roles: str) -> Iterator[Batch]:
        return self.table.batches([name for role in roles for name in self.roles.get(role, [])])

    def roles_for(self, need: Need) -> list[str]:
        """The roles to read. Every column left out is decoding saved."""
        wanted = {
            "action": need.actions,
            "next_action": need.next_actions or not self.has(*_FLAGS),
            "truncated": need.episodes or not self.has("terminated") or not self.is_ours,
            "action_prob": need.action_probs,
            **dict.fromkeys(["episode", "step", "time"], need.episodes),
        }
        return [role for role in self.roles if wanted.get(role, True)]

    def cells(self, batch: Batch, role: str) -> pl.Series:
        """A role's column, or its columns as a struct."""
        return joined([self._cut(batch.frame[name]) for name in self.roles[role]])

    def rows(self, batch: Batch, need: Need, states: Labels, actions: Labels) -> Rows:
        """Everything of `Rows` that one row holds by itself."""
        count = len(batch.frame)
        next_state = self._optional_ids(batch, "next_state", states)
        rows = Rows(
            state=self._ids(batch, "state", states),
            action=self._ids(batch, "action", actions)
            if need.actions
            else np.zeros(count, np.int32),
            reward=values.numbers(batch, self.roles["reward"][0]),
            next_state=next_state,
            end=self._ends(batch, next_state),
        )
        if need.next_actions:
            rows = rows._replace(next_action=self._optional_ids(batch, "next_action", actions))
        if need.action_probs:
            column = self.roles["action_prob"][0]
            rows = rows._replace(action_prob=values.probabilities(batch, column))
        if self.has("weight"):
            weight = values.numbers(batch, self.roles["weight"][0])
            if weight.min() < 0:
                batch.refuse(weight < 0, self.roles["weight"][0], "the weight {value} is negative.")
            rows = rows._replace(weight=weight).take(weight > 0)
        return rows

    def _ids(self, batch: Batch, role: str, labels: Labels) -> Ids:
        cells = self.cells(batch, role)
        ids = labels.encode(cells)
        if (cells.has_nulls() or not cells.dtype.is_integer()) and ids.min() < 0:
            for column in self.roles[role]:
                values.filled(batch, column)
            problem = f"the {role} is missing or NaN. Fill it in or remove the row."
            batch.refuse(ids < 0, self.roles[role][0], problem)
        return ids

    def _optional_ids(self, batch: Batch, role: str, labels: Labels) -> Ids:
        if self.has(role):
            return labels.encode(self.cells(batch, role))
        return np.full(len(batch.frame), -1, np.int32)

    def _ends(self, batch: Batch, next_state: Ids) -> Codes:
        read = (role for role in _FLAGS if self.has(role) and self.roles[role][0] in batch.frame)
        flag = {role: values.flags(batch, self.roles[role][0]) for role in read}
        if "done" in flag:
            if "terminated" not in flag:
                flag["terminated"] = flag["done"] & ~flag.get("truncated", np.False_)
            flag.setdefault("truncated", flag["done"] & ~flag["terminated"])

        if "terminated" in flag:
            end = flag["terminated"].view(np.uint8)
        else:
            end = np.where(self._may_end(batch, next_state, flag), UNFLAGGED, 0).astype(np.uint8)
        if "truncated" in flag and flag["truncated"].any():
            end = np.where(flag["truncated"] & (end != TERMINATED), np.uint8(TRUNCATED), end)
        if self.has("next_state") and next_state.min() < 0:
            lost = (next_state < 0) & (end == 0)
            if lost.any():
                problem = "the next state is missing, but the episode goes on. Fill it in."
                batch.refuse(lost, self.roles["next_state"][0], problem)
        return end

    def _may_end(self, batch: Batch, next_state: Ids, flag: dict[str, np.ndarray]) -> np.ndarray:
        """Where a log without a terminated flag leaves open that the episode has ended."""
        if flag:
            return next_state < 0
        if self.has("next_action"):
            return batch.frame[self.roles["next_action"][0]].is_null().to_numpy()
        return np.ones(len(next_state), np.bool_)
