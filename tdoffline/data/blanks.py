"""Empty cells. A trajectory may begin or end with a row that is only an observation."""

import dataclasses

import numpy as np
import polars as pl

from tdoffline.core.arrays import Codes, Flags
from tdoffline.data.bins import joined
from tdoffline.data.columns import Roles
from tdoffline.data.rows import NO_ACTION, NO_REWARD
from tdoffline.data.table import Batch

_NO_NUMBER = ["NA", "NaN", "nan"]


def with_blanks_filled(batch: Batch, roles: Roles) -> tuple[Batch, Codes]:
    """Marks for the rows without a reward or an action, whose empty numbers and flags become 0.

    Linking checks later that such a row is in its place.
    """
    frame = batch.frame
    no_reward = no_action = _no_number(frame[roles["reward"][0]])
    if "action" in roles:
        no_action = missing(joined(frame[roles["action"]].get_columns()))
    blanks = no_reward * np.uint8(NO_REWARD) | no_action * np.uint8(NO_ACTION)
    if not blanks.any():
        return batch, blanks
    for role in ("reward", "action_prob", "terminated", "truncated", "done"):
        for name in (name for name in roles.get(role, []) if name in frame):
            frame = frame.with_columns(_zeroed(frame[name], _no_number(frame[name]) & (blanks > 0)))
    return dataclasses.replace(batch, frame=frame), blanks


def _no_number(cells: pl.Series) -> Flags:
    if cells.dtype == pl.String:
        return cells.is_in(_NO_NUMBER).fill_null(True).to_numpy()
    return missing(cells)


def missing(cells: pl.Series) -> Flags:
    """Where a value is null or NaN, or has a part that is."""
    empty = cells.is_null()
    if isinstance(cells.dtype, pl.Struct):
        return np.asarray(np.any([empty.to_numpy(), *map(missing, cells.struct.unnest())], axis=0))
    if cells.dtype.is_float():
        empty |= cells.is_nan()
    elif isinstance(cells.dtype, pl.List | pl.Array):
        lists = cells.arr.to_list() if cells.dtype == pl.Array else cells
        bad = missing(lists.explode(empty_as_null=False, keep_nulls=False))
        owner = np.repeat(np.arange(len(cells)), lists.list.len().fill_null(0).to_numpy())
        empty = empty.scatter(owner[bad], True)
    return empty.to_numpy()


def _zeroed(cells: pl.Series, where: Flags) -> pl.Series:
    """`cells` with 0, which is also a false flag, in some places."""
    if not (cells.dtype.is_numeric() or cells.dtype == pl.Boolean):
        cells = cells.cast(pl.String)
    return cells.zip_with(pl.Series(~where), pl.Series([0]).cast(cells.dtype))
