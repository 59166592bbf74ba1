"""One table of a log, with its columns understood: from its batches to checked rows."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from tdoffline.core.arrays import Codes, Flags, Ids
from tdoffline.core.errors import DataError
from tdoffline.data import values
from tdoffline.data.bins import Edges, binned, joined
from tdoffline.data.blanks import missing, with_blanks_filled
from tdoffline.data.columns import Chosen, Roles, find_roles, name_key, require
from tdoffline.data.ends import FLAGS, flagged_ends
from tdoffline.data.labels import BadLabels, Labels
from tdoffline.data.metadata import COMPACTED, MODEL, TRANSITIONS
from tdoffline.data.rows import UNFLAGGED, Need, Rows
from tdoffline.data.table import Batch, Table

__all__ = ["FIRST_ROWS", "FLAGS", "Part"]

FIRST_ROWS = 1 << 15

_ENV_NAMES = ("env", "envid", "envidx", "envindex")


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
        part.require("state", ", or several with --column state=A,B")
        part.require("reward")
        if not part.has("episode", "step", "time", *FLAGS) or part.has("weight"):
            part.require("next_state")
        return part

    def cut(self, bins: Edges, named: Roles) -> "Part":
        """This part with `bins`, whose columns are those of `named`, applied."""
        if bins and len(self.roles["state"]) != len(named["state"]):
            raise DataError(
                f"{self.table.name} has another number of state columns than the first file, so "
                "--bins cannot cut both. Compact the raw files with these --bins first."
            )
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
    def head(self) -> Batch | None:
        """The first rows, by which a log's shape is judged."""
        return self.first(FIRST_ROWS)

    def first(self, rows: int) -> Batch | None:
        """Up to this many rows, or None if the table has none."""
        table = dataclasses.replace(self.table, frame=self.table.frame.head(rows))
        names = [*itertools.chain(*self.roles.values()), *self.env_columns]
        batches = list(table.batches(names))
        if len(batches) < 2:
            return next(iter(batches), None)
        return Batch(table, pl.concat(batch.frame for batch in batches), 0)

    @property
    def env_columns(self) -> list[str]:
        """Columns that may number the copies of a vector environment."""
        return [name for name in self.table.schema if name_key(name) in _ENV_NAMES]

    def has(self, *roles: str) -> bool:
        """Whether the table has a column for any of `roles`."""
        return not self.roles.keys().isdisjoint(roles)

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
            return self.labelled(pl.Series(column, dtype=self.table.schema[column])).dtype
        return pl.Unknown() if self.table.is_text else self.table.schema[column]

    def labelled(self, cells: pl.Series) -> pl.Series:
        """A column as labels: cut into bins, if it has any."""
        name = self.cut_as.get(cells.name)
        return cells if name is None else binned(cells, name, self.bins)

    def batches(self, *roles: str) -> Iterator[Batch]:
        return self.table.batches([name for role in roles for name in self.roles.get(role, [])])

    def encoding(self, states: Labels, actions: Labels) -> "Part":
        """This part with text read as the labels' codes, which Polars does per dictionary page."""
        casts = {
            name: categorical
            for role, labels in (("state", states), ("action", actions))
            for names in (self.roles.get(role, []), self.roles.get(f"next_{role}", []))
            for name, categorical in zip(names, labels.categoricals, strict=False)
            if categorical and self._label_type(name) == pl.String
        }
        if not casts:
            return self
        frame = self.table.frame.with_columns(pl.col(n).cast(to) for n, to in casts.items())
        return dataclasses.replace(self, table=dataclasses.replace(self.table, frame=frame))

    def roles_for(self, need: Need) -> list[str]:
        """The roles to read. Every column left out is decoding saved."""
        wanted = {
            "action": need.actions or not self.has("next_state"),
            "next_action": need.next_actions or not self.has(*FLAGS),
            "truncated": need.episodes or not self.has("terminated") or not self.is_ours,
            "action_prob": need.action_probs,
            **dict.fromkeys(["episode", "step", "time"], need.episodes),
        }
        return [role for role in self.roles if wanted.get(role, True)]

    def cells(self, batch: Batch, role: str) -> pl.Series:
        """A role's column, or its columns as a struct."""
        return joined([self.labelled(batch.frame.get_column(name)) for name in self.roles[role]])

    def rows(self, batch: Batch, need: Need, states: Labels, actions: Labels) -> Rows:
        """Everything of `Rows` that one row holds by itself."""
        blanks = None
        if not self.has("next_state"):
            batch, blanks = with_blanks_filled(batch, self.roles)
        state = self._ids(batch, "state", states)
        next_state = self.encoded(batch, "next_state", states)
        if not need.actions:
            action = np.zeros(len(state), np.int32)
        else:
            action = (self._ids if blanks is None else self.encoded)(batch, "action", actions)
        end = self._ends(batch, next_state)
        reward = values.numbers(batch, self.roles["reward"][0])
        rows = Rows(state, action, reward, next_state, end if blanks is None else end | blanks)
        if need.next_actions:
            rows = rows._replace(next_action=self.encoded(batch, "next_action", actions))
        if need.action_probs:
            column = self.roles["action_prob"][0]
            rows = rows._replace(action_prob=values.probabilities(batch, column, typed=False))
        if self.has("weight"):
            weight = values.numbers(batch, self.roles["weight"][0])
            if weight.min() < 0:
                batch.refuse(weight < 0, self.roles["weight"][0], "the weight {value} is negative.")
            rows = rows._replace(weight=weight).take(weight > 0)
        return rows

    def encoded(self, batch: Batch, role: str, labels: Labels) -> Ids:
        """The ids of a role's labels, with -1 where there is none."""
        if not self.has(role):
            return np.full(len(batch.frame), -1, np.int32)
        try:
            return labels.encode(self.cells(batch, role))
        except BadLabels as error:
            columns = ",".join(self.roles[role])
            raise DataError(f"{self.table.name}, column {columns!r}: {error}") from error

    def _ids(self, batch: Batch, role: str, labels: Labels) -> Ids:
        ids = self.encoded(batch, role, labels)
        if self._has_gaps(batch, role, ids):
            columns = batch.frame[self.roles[role]]
            for name in columns.columns:
                values.filled(batch, name)
            problem = (
                f"{{value}} cannot be a {role}: it is missing or not a number. Correct the row."
            )
            at = int(np.argmax(ids < 0))
            culprits = (c.name for c in columns if missing(self.labelled(c.slice(at, 1))).any())
            batch.refuse(ids < 0, next(culprits, columns.columns[0]), problem)
        return ids

    def _has_gaps(self, batch: Batch, role: str, ids: Ids) -> bool:
        columns = map(batch.frame.get_column, self.roles[role])
        sure = not self.cut_as and all(c.dtype.is_integer() and not c.has_nulls() for c in columns)
        return not sure and ids.min() < 0

    def _ends(self, batch: Batch, next_state: Ids) -> Codes:
        end = flagged_ends(batch, self.roles)
        if not self.has("terminated", "done"):
            end = np.where((end == 0) & self._may_end(batch, next_state), np.uint8(UNFLAGGED), end)
        if self.has("next_state") and self._has_gaps(batch, "next_state", next_state):
            lost = (next_state < 0) & (end == 0)
            for column in self.roles["next_state"] if lost.any() else []:
                if (bad := lost & missing(self.labelled(batch.frame[column]))).any():
                    problem = "the next state is missing, but the episode goes on. Fill it in."
                    batch.refuse(bad, column, problem)
        return end

    def _may_end(self, batch: Batch, next_state: Ids) -> Flags:
        """Where a log without a terminated flag leaves open that the episode has ended."""
        if self.has("truncated"):
            return next_state < 0
        if self.has("next_action"):
            return missing(self.cells(batch, "next_action"))
        return np.ones(len(next_state), np.bool_)

    @cached_property
    def lacks_next_actions(self) -> bool:
        """Whether some row that goes on does not say with which action. This costs a light pass."""
        if self.is_ours or not self.has("next_action"):
            return not self.is_ours
        return any(
            (
                missing(self.cells(batch, "next_action")) > (flagged_ends(batch, self.roles) > 0)
            ).any()
            for batch in self.batches("next_action", *FLAGS)
        )
