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
from tdoffline.data.labels import BadLabels, labels_for
from tdoffline.data.policies import TYPING_ERROR
from tdoffline.data.sources import Data, open_table
from tdoffline.data.spelling import lookalikes
from tdoffline.data.table import Batch
from tdoffline.envs.environment import Environment, Outcomes, evenly

_REQUIRED = ("state", "action", "next_state", "reward")
_ROLES = (*_REQUIRED, "probability", "terminated", "done")
_HINT = (
    "An MDP has state, action, next_state, reward, and maybe probability, terminated and start. "
    "A map of a grid goes in a .txt file."
)


def read_mdp(source: Data, start: Any = None) -> Environment:
    """`start` is a state or a list of them. It overrides the table's start column."""
    table = open_table(source)
    columns = list(table.schema)
    roles = find_roles(table.name, columns, {}, _ROLES)
    for role in _REQUIRED:
        require(table.name, columns, roles, role, _HINT)
    column = {role: names[0] for role, names in roles.items()}
    batch = table.whole()
    end = column.get("terminated") or column.get("done")
    terminated = values.flags(batch, end) if end else np.zeros(len(batch.frame), bool)
    states, (state, next_state) = _labels(batch, "state", column["state"], column["next_state"])
    actions, (action,) = _labels(batch, "action", column["action"])
    for role, ids in (("state", state), ("action", action)):
        if (ids < 0).any():
            batch.refuse(ids < 0, column[role], "the value is missing. Fill it in.")
    if (lost := (next_state < 0) & ~terminated).any():
        problem = "the next state is missing. Fill it in, or mark the row as terminated."
        batch.refuse(lost, column["next_state"], problem)
    outcomes = Outcomes(
        state,
        action,
        _probabilities(batch, column, state.astype(np.int64) * len(actions) + action),
        values.numbers(batch, column["reward"]),
        np.where(next_state < 0, state, next_state),
        terminated,
    )
    mdp = outcomes.to_mdp(len(states))
    if start is not None:
        chances = _named_start(start, states, mdp.acted_from)
    elif marked := [name for name in columns if name_key(name) == "start"]:
        chances = _marked_start(batch, marked[0], state, len(states))
    else:
        chances = evenly(mdp.acted_from)
    texts = (labels for labels in (states, actions) if labels.dtype == pl.String)
    twins = [note for labels in texts for note in lookalikes(labels)]
    return Environment(
        mdp=mdp,
        start=chances,
        states=states,
        actions=actions,
        scene=Scene(Path(table.name).name),
        notes=(*twins, *_unmarked_ends(outcomes, states, mdp.acted_from)),
    )


def _unmarked_ends(outcomes: Outcomes, states: pl.Series, acted_from: Flags) -> tuple[str, ...]:
    """Say which states were taken for ends, since a mistyped next state would look like one."""
    ends = np.unique(outcomes.next_state[~outcomes.terminated & ~acted_from[outcomes.next_state]])
    shown = ", ".join(map(repr, states.gather(ends[:5]).to_list()))
    more = f" and {len(ends) - 5:,} more" if len(ends) > 5 else ""
    return (f"States without actions end the episode: {shown}{more}.",) if len(ends) else ()


def _labels(batch: Batch, role: str, *columns: str) -> tuple[pl.Series, list[Ids]]:
    """The sorted labels that these columns share, and each column as ids, or -1 where empty."""
    cells, is_text = batch.frame.select(columns), batch.table.is_text
    labels = labels_for(role, [pl.Unknown()] if is_text else cells.dtypes)
    try:
        ids = np.stack([labels.encode(c.str.strip_chars() if is_text else c) for c in cells])
    except BadLabels as error:
        raise DataError(f"{batch.table.name}, column {columns[0]!r}: {error}") from error
    used = np.unique(ids[ids >= 0])
    decoded = labels.decode(used)
    decoded = decoded.cast(pl.String) if decoded.dtype == pl.Categorical else decoded
    order = decoded.arg_sort().to_numpy()
    rank = np.full(labels.size + 1, -1, np.int32)
    rank[used[order]] = np.arange(len(used))
    return decoded.gather(order), list(rank[ids])


def _probabilities(batch: Batch, column: dict[str, str], key: np.ndarray) -> Floats:
    given = column.get("probability")
    chance = values.probabilities(batch, given) if given else np.ones(len(key))
    keys, pair = np.unique(key, return_inverse=True)
    total = sum_by(pair, chance, len(keys))[pair]
    wrong = np.abs(total - 1) > TYPING_ERROR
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
    cells = batch.frame[column].cast(pl.String).str.strip_chars().str.to_lowercase().fill_null("")
    words = {"": False, "x": True, **values.FLAG_WORDS}
    marks = cells.replace({word: str(int(meaning)) for word, meaning in words.items()})
    weight = np.zeros(states)
    given = values.probabilities(
        Batch(batch.table, marks.to_frame(), batch.start, batch.rows), column
    )
    np.maximum.at(weight, state, given)
    if not weight.any():
        raise DataError(f"{batch.table.name}: {column!r} marks no state. Put a 1 in a start's row.")
    return weight / float(weight.sum())
