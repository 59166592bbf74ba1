"""Applying a model: from states to actions and values, for tables, Python and HTTP alike.

The model is laid out as one row for each choice that it can make, grouped by state. To answer is
to find the state and pick one of its rows. The nth state asked for uses the nth number of a
seeded stream, so an answer does not depend on how the states were batched.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from tdoffline.acting.sampling import lower_edges, pick
from tdoffline.core.arrays import Array, Floats, Ids, Longs, offsets
from tdoffline.core.errors import DataError, check_at_least
from tdoffline.core.jit import kernel
from tdoffline.core.model import Model
from tdoffline.pipeline.states import States


class Answer(NamedTuple):
    """An action, the policy's probability of it, and the value of the state under the policy."""

    action: Any
    probability: float | None
    value: float | None


_NO_ANSWER = Answer(None, None, None)


@dataclass(frozen=True)
class Sampling:
    """How to choose among the actions of a stochastic policy."""

    seed: int = 0
    most_likely: bool = False

    def __post_init__(self) -> None:
        check_at_least("--seed", self.seed, 0)

    def luck(self) -> np.random.Generator | None:
        """The stream of draws from its start, or None to take the likeliest actions."""
        return None if self.most_likely else np.random.default_rng(self.seed)


class Lookup:
    """`draws` are uniform on [0, 1), one for each state. None takes the likeliest action."""

    def __init__(self, model: Model) -> None:
        by_state = model.by_state()
        known = by_state.filter(pl.any_horizontal(pl.col("^(action|value)$").is_not_null()))
        if known.is_empty():
            raise DataError("The model has no action or value for any state. Learn it again.")
        self.states = States(known["state"], model)
        choices = known.select("state", "value").with_row_index("at")
        if model.has_actions:
            possible = model.table.filter(pl.col("probability") > 0)
            choices = choices.join(possible, on="state", maintain_order="left_right")
        self._choices = choices.select(name for name in Answer._fields if name in choices).rechunk()
        self.is_stochastic = len(choices) > len(known)
        chance = choices["probability"].to_numpy() if model.has_actions else np.ones(len(choices))
        state = choices["at"].to_numpy()
        self._first = offsets(state, len(known))
        self._edges = lower_edges(chance, self._first)
        self._likeliest = np.arange(len(known))
        if self.is_stochastic:
            self._likeliest = np.lexsort((-chance, state))[self._first[:-1]]

    def answer(self, position: int, draw: float | None) -> Answer:
        """The answer for one state, without Polars."""
        if position < 0:
            return _NO_ANSWER
        first, edges, likeliest, answers = self._as_python
        if draw is None:
            return answers[likeliest[position]]
        return answers[pick(edges, first[position], first[position + 1], draw)]

    def answers(self, positions: Array, draws: Floats | None) -> pl.DataFrame:
        """`action, probability, value` for each state, or only `value` for state values."""
        rows = positions
        if self.is_stochastic and draws is None:
            rows = self._likeliest[positions]
        elif self.is_stochastic and draws is not None:
            rows = np.zeros(len(positions), np.int32)
            _sample(self._first, self._edges, positions.astype(np.int32), draws, rows)
        index = pl.Series(rows.astype(np.uint32))
        if positions.min(initial=0) < 0:
            index = index.set(pl.Series(positions < 0), None)
        return pl.DataFrame(column.gather(index) for column in self._choices)

    def predict(self, given: Any, luck: np.random.Generator | None) -> Answer | pl.DataFrame:
        """The answer for one state, or a frame of the answers for several."""
        if self.states.is_one(given):
            return self.answer(self.states.find(given), luck.random() if luck else None)
        positions = self.states.find_many(given)
        return self.answers(positions, luck.random(len(positions)) if luck else None)

    @cached_property
    def _as_python(self) -> tuple[list[int], Any, list[int], list[Answer]]:
        absent = [None] * len(self._choices)
        columns = self._choices.to_dict(as_series=False)
        answers = list(map(Answer, *(columns.get(name, absent) for name in Answer._fields)))
        return self._first.tolist(), self._edges.tolist(), self._likeliest.tolist(), answers


@kernel
def _sample(first: Longs, edges: Floats, states: Ids, draws: Floats, rows: Ids) -> None:
    for at in range(len(states)):
        state = states[at]
        if state >= 0:
            rows[at] = pick(edges, first[state], first[state + 1], draws[at])
