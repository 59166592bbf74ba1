"""Policy files: `state, action` and optionally `probability`, whether typed or learned."""

import numpy as np
import polars as pl

from tdoffline.core.errors import DataError
from tdoffline.core.matching import label_text
from tdoffline.core.model import Model
from tdoffline.core.policy import Policy
from tdoffline.data import values
from tdoffline.data.columns import find_roles, require
from tdoffline.data.labels import typed_text
from tdoffline.data.sources import Data, open_table
from tdoffline.data.table import Batch

_ROLES = ("state", "action", "probability")
_TYPING_ERROR = 0.011  # Three times 0.33 is meant as 1.


def read_policy(source: Data) -> Policy:
    """The policy of a file, a frame or a model."""
    is_model = isinstance(source, Model)
    table = open_table(source.table if is_model else source)
    name = "the model" if is_model else table.name
    columns = list(table.schema)
    roles = find_roles(name, columns, {}, _ROLES)
    for role in ("state", "action"):
        require(name, columns, roles, role, "A policy has state, action and maybe probability.")
    batch = table.whole()

    def labels(role: str) -> pl.Series:
        cells = values.filled(batch, roles[role][0])
        return typed_text(cells) if table.is_text else cells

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
    wrong = (total > 0) & ((total - 1).abs() > _TYPING_ERROR)
    if wrong.any():
        problem = (
            f"the probabilities of state {{value}} sum to {total.filter(wrong)[0]:.4g}, not 1."
        )
        batch.refuse(wrong.to_numpy(), roles["state"][0], problem)
    frame = frame.with_columns(pl.col("probability") / total).filter(total > 0)
    if not len(frame):
        raise DataError(f"{name} gives no action a probability above 0.")
    return Policy(name, frame)


def _refuse_repeats(batch: Batch, frame: pl.DataFrame, column: str) -> None:
    repeated = ~label_text(frame["state"]).is_first_distinct()
    if repeated.any():
        problem = "state {value} comes twice. Keep one row, or add a probability column."
        batch.refuse(repeated.to_numpy(), column, problem)
