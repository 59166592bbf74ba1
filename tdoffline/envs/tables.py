"""An MDP from a table with a row for each outcome."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tdoffline.core.arrays import Flags, Floats, Ids, sum_by
from tdoffline.core.errors import DataError, UsageError
from tdoffline.core.matching import positions
from tdoffline.core.scene import Scene
from tdoffline.data import values
from tdoffline.data.columns import find_roles, name_key, require
from tdoffline.data.labels import typed_text
from tdoffline.data.sources import Data, open_table
from tdoffline.data.table import Batch
from tdoffline.envs.environment import Environment, Outcomes, evenly

_REQUIRED = ("state", "action", "next_state", "reward")
_ROLES = (*_REQUIRED, "probability", "terminated", "done")
_HINT = "An MDP has state, action, next_state, reward, and maybe probability, terminated and start."
_TYPING_ERROR = 0.011  # Three times 0.33 is meant as 1.


def read_mdp(source: Data, start: Any = None) -> Environment:
    """`start` is a state or a list of them. It overrides the table's start column."""
    table = open_table(source)
    columns = list(table.schema)
    roles = find_roles(table.name, columns, {}, _ROLES)
    for role in _REQUIRED:
        require(table.name, columns, roles, role, _HINT)
    column = {role: names[0] for role, names in roles.items()}
    batch = table.whole()
    states, (state, next_state) = _labels(batch, column["state"], column["next_state"])
    actions, (action,) = _labels(batch, column["action"])
    end = column.get("terminated") or column.get("done")
    outcomes = Outcomes(
        state,
        action,
        _probabilities(batch, column, state.astype(np.int64) * len(actions) + action),
        values.numbers(batch, column["reward"]),
        next_state,
        values.flags(batch, end) if end else np.zeros(len(state), bool),
    )
    mdp = outcomes.to_mdp(len(states))
    if start is not None:
        chances = _named_start(start, states, mdp.acted_from)
    elif marked := [name for name in columns if name_key(name) == "start"]:
        chances = _marked_start(batch, marked[0], state, len(states))
    else:
        chances = evenly(mdp.acted_from)
    return Environment(
        mdp=mdp,
        start=chances,
        states=states,
        actions=actions,
        scene=Scene(Path(table.name).name),
        notes=_unmarked_ends(outcomes, states, mdp.acted_from),
    )


def _unmarked_ends(outcomes: Outcomes, states: pl.Series, acted_from: Flags) -> tuple[str, ...]:
    """Say which states were taken for ends, since a mistyped next state would look like one."""
    ends = np.unique(outcomes.next_state[~outcomes.terminated & ~acted_from[outcomes.next_state]])
    shown = ", ".join(map(repr, states.gather(ends[:5]).to_list()))
    more = f" and {len(ends) - 5:,} more" if len(ends) > 5 else ""
    return (f"States without actions end the episode: {shown}{more}.",) if len(ends) else ()


def _labels(batch: Batch, *columns: str) -> tuple[pl.Series, list[Ids]]:
    """The sorted labels that these columns share, and each column as ids."""
    parts = [values.filled(batch, column).to_frame("label") for column in columns]
    words = pl.selectors.by_dtype(pl.Categorical, pl.Enum).cast(pl.String)
    cells = pl.concat([part.with_columns(words) for part in parts], how="vertical_relaxed")["label"]
    cells = typed_text(cells.str.strip_chars()) if batch.table.is_text else cells
    labels = cells.unique().sort()
    return labels, np.split(positions(cells, labels), len(columns))


def _probabilities(batch: Batch, column: dict[str, str], key: np.ndarray) -> Floats:
    given = column.get("probability")
    chance = values.probabilities(batch, given) if given else np.ones(len(key))
    keys, pair = np.unique(key, return_inverse=True)
    total = sum_by(pair, chance, len(keys))[pair]
    wrong = np.abs(total - 1) > _TYPING_ERROR
    if wrong.any():
        problem = (
            f"the probabilities of state {{value}} with this action sum to {total[wrong][0]:.4g}, "
            "not 1. Correct them."
            if given
            else "state {value} has this action in several rows. Add a probability column."
        )
        batch.refuse(wrong, column["state"], problem)
    return chance


def _named_start(start: Any, states: pl.Series, acted_from: Flags) -> Floats:
    wanted = start if isinstance(start, list | tuple) else [start]
    ids = positions(pl.Series([str(label) for label in wanted], dtype=pl.String), states)
    if not len(ids) or (ids < 0).any() or not acted_from[ids].all():
        example = states.filter(acted_from).head(1).to_list()[0]
        raise UsageError(f"start must name states that have actions, such as {example!r}.")
    return evenly(np.bincount(ids, minlength=len(states)) > 0)


def _marked_start(batch: Batch, column: str, state: Ids, states: int) -> Floats:
    """A state's weight may stand in any or all of its rows."""
    cells = batch.frame[column].cast(pl.String).str.to_lowercase().fill_null("0")
    marks = cells.replace({"true": "1", "yes": "1", "false": "0", "no": "0"})
    weight = np.zeros(states)
    given = values.probabilities(
        Batch(batch.table, marks.to_frame(), batch.start, batch.rows), column
    )
    np.maximum.at(weight, state, given)
    if not weight.any():
        raise DataError(f"{batch.table.name}: {column!r} marks no state. Put a 1 in a start's row.")
    return weight / float(weight.sum())
