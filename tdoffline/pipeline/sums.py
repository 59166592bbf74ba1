"""A tally under its labels, which can be stored, sent to another machine, and added to others."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from tdoffline.core.arrays import Ids
from tdoffline.data.labels import Labels, labels_for
from tdoffline.data.log import Log
from tdoffline.data.remarks import Remark
from tdoffline.data.rows import Rows
from tdoffline.learning.fold import in_label_order, marked
from tdoffline.learning.tally import Tally


@dataclass(frozen=True)
class Sums:
    """A row per distinct transition, with its `weight` and its summed `reward`.

    It settles nothing that depends on the rest of the log: `end` still leaves open whether an
    unflagged row is terminal. Sums cannot show the least reward, so that is kept beside them.
    """

    table: pl.DataFrame
    least_reward: float = 0.0
    remarks: Counter[Remark] = field(default_factory=Counter)

    def __sizeof__(self) -> int:
        """Dask places tasks, and limits memory, by this."""
        return int(self.table.estimated_size())

    @classmethod
    def of(cls, tally: Tally, states: Labels, actions: Labels, remarks: Counter[Remark]) -> "Sums":
        if not tally.size:
            return cls(pl.DataFrame(), remarks=remarks)
        rows = tally.rows()
        numbers = {"end": rows.end, "weight": rows.weight, "reward": rows.reward}
        table = pl.DataFrame({**labelled(rows, states, actions), **numbers})
        return cls(table, tally.least_reward, remarks)


@dataclass(frozen=True)
class LabelTypes:
    """The types of a whole log's label columns, which decide whether 7, 7.0 and "7" are one."""

    states: tuple[pl.DataType, ...]
    actions: tuple[pl.DataType, ...]

    @classmethod
    def of(cls, log: Log) -> "LabelTypes":
        def distinct(role: str) -> tuple[pl.DataType, ...]:
            types = (t for part in log.parts for t in part.label_types(role, f"next_{role}"))
            return tuple(dict.fromkeys(types))

        return cls(distinct("state"), distinct("action"))


class Total(Tally):
    """Sums added up, in the ids of `states` and `actions`."""

    def __init__(self, states: Labels, actions: Labels, pieces: Iterable[Sums]) -> None:
        super().__init__()
        self.states, self.actions, self.remarks = states, actions, Counter[Remark]()
        for sums in pieces:
            self.least_reward = min(self.least_reward, sums.least_reward)
            self.remarks += sums.remarks
            if len(sums.table):
                self._add(self._encoded(sums.table))

    def sums(self) -> Sums:
        return Sums.of(self, self.states, self.actions, self.remarks)

    def _encoded(self, table: pl.DataFrame) -> Rows:
        def actions(role: str, absent: int) -> Ids:
            if role in table:
                return self.actions.encode(table[role])
            return np.full(len(table), absent, np.int32)

        return Rows(
            state=self.states.encode(table["state"]),
            action=actions("action", 0),
            reward=table["reward"].to_numpy(),
            next_state=self.states.encode(table["next_state"]),
            end=table["end"].to_numpy(),
            next_action=actions("next_action", -1),
            weight=table["weight"].to_numpy(),
        )


def added(types: LabelTypes, *pieces: Sums) -> Sums:
    """The sums of several pieces of one log."""
    states, actions = labels_for("state", types.states), labels_for("action", types.actions)
    return Total(states, actions, pieces).sums()


def labelled(rows: Rows, states: Labels, actions: Labels) -> dict[str, pl.Series]:
    """The label columns of `rows`, with null for a missing label. An empty one is left out."""
    columns = _decoded(states, state=rows.state, next_state=rows.next_state)
    if actions.size:
        columns |= _decoded(actions, action=rows.action, next_action=rows.next_action)
    return columns


def _decoded(labels: Labels, **columns: Ids) -> dict[str, pl.Series]:
    """Columns are decoded together, since the type of text labels depends on all of them."""
    used = marked(labels.size + 1, np.concatenate(list(columns.values())))[:-1]
    values, place = in_label_order(labels, used)
    values, place = values.extend_constant(None, 1), np.append(place, np.int32(len(values)))
    return {name: values.gather(place[ids]) for name, ids in columns.items() if (ids >= 0).any()}
