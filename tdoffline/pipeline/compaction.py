"""Folding a log into weighted rows, from which a one-step batch method learns the same."""

import numpy as np
import polars as pl

from tdoffline.core.errors import DataError
from tdoffline.data.bins import Edges
from tdoffline.data.log import Log
from tdoffline.data.part import Part
from tdoffline.data.rows import TERMINATED, TRUNCATED, UNFLAGGED, Need, Rows
from tdoffline.pipeline.sums import labelled

_KEYS = ["state", "action", "reward", "next_state", "next_action", "end"]
_FEWEST_TO_MERGE = 1 << 20


class _Flagged(Part):
    def roles_for(self, need: Need) -> list[str]:
        """Learning can often skip `truncated`, but the weighted rows keep it."""
        return [*super().roles_for(need), "truncated"]


def compacted(log: Log) -> pl.DataFrame:
    """Each distinct row once, in the order of its labels, with the `weight` of all its copies."""
    actions = any(part.has("action") for part in log.parts)
    log.parts = [_Flagged(p.table, p.roles, p.bins, p.cut_as) for p in log.parts]
    groups = _grouped(log, Need(actions, next_actions=actions))
    rows = Rows(**{column.name: column.to_numpy() for column in groups})
    labels = labelled(rows, log.states, log.actions)
    for role, cells in labels.items() if log.bins else []:
        labels[role] = _unbinned(cells, _prefix(log, role.removeprefix("next_")), log.bins)
    table = pl.DataFrame({**labels, "reward": rows.reward})
    table = _with_ends(table.select(key for key in _KEYS if key in table), rows, log)
    whole = (rows.weight % 1 == 0).all() and rows.weight.sum() < 2**53
    weight = pl.Series("weight", rows.weight).cast(pl.Int64 if whole else pl.Float64)
    return table.with_columns(weight).sort(table.columns, nulls_last=True)


def edges_for_result(log: Log) -> dict[str, list[float]]:
    """The log's bins, under the names that their columns have in the weighted rows."""
    renamed = {}
    for role in filter(log.has, ("state", "action")):
        for column in log.columns[role]:
            own = role if _prefix(log, role) else f"{role}.{column}"
            for name, edges in log.bins.items():
                if name == column or name.startswith((f"{column}.", f"{column}[")):
                    renamed[own + name.removeprefix(column)] = edges
    return renamed


def _prefix(log: Log, role: str) -> str:
    """What the names in `log.bins` begin with. Several columns each go by their own name."""
    first, *others = log.columns[role]
    return "" if others else first


def _unbinned(cells: pl.Series, name: str, bins: Edges) -> pl.Series:
    """A value within each bin, so that the same edges cut these rows as they cut raw ones."""
    if name in bins:
        lowest = min(bins[name], default=0.0)
        values = pl.Series(cells.name, [lowest - max(1.0, abs(lowest)), *bins[name]], pl.Float64)
        return values.gather(cells.cast(pl.UInt32))
    if isinstance(cells.dtype, pl.Struct):
        lead = f"{name}." if name else ""
        whole = pl.struct(_unbinned(f, lead + f.name, bins) for f in cells.struct.unnest())
    elif any(key.startswith(f"{name}[") for key in bins):
        places = range(int(cells.list.len().fill_null(0).to_numpy().max()))
        items = (_unbinned(cells.list.get(at), f"{name}[{at}]", bins) for at in places)
        whole = pl.concat_list(items)
    else:
        return cells
    return pl.select(pl.when(cells.is_not_null()).then(whole)).to_series().alias(cells.name)


def _grouped(log: Log, need: Need) -> pl.DataFrame:
    """Blocks are merged whenever they outweigh the result so far, which keeps the work linear."""
    blocks: list[pl.DataFrame] = []
    for block in log.map(_block, need):
        blocks.append(block)
        if sum(map(len, blocks)) > max(2 * len(blocks[0]), _FEWEST_TO_MERGE):
            blocks = [_summed(pl.concat(blocks))]
    return _summed(pl.concat(blocks))


def _block(rows: Rows) -> pl.DataFrame:
    count = len(rows.state)
    rows = rows._replace(
        next_action=rows.next_action if len(rows.next_action) else np.full(count, -1, np.int32),
        weight=rows.weight if len(rows.weight) else np.ones(count),
    )
    return _summed(pl.DataFrame({name: getattr(rows, name) for name in [*_KEYS, "weight"]}))


def _summed(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.group_by(_KEYS).agg(pl.col("weight").sum())


def _with_ends(table: pl.DataFrame, rows: Rows, log: Log) -> pl.DataFrame:
    """A log without flags stays so, since later rows may show that a state is not terminal."""
    terminated, unflagged = rows.end & TERMINATED > 0, rows.end & UNFLAGGED > 0
    flagged = [part for part in log.parts if part.has("terminated", "truncated", "done")]
    if not unflagged.any():
        needed = flagged or (terminated | (rows.next_action < 0)).any()
        flags = {"terminated": terminated} if needed else {}
        if any(part.has("truncated") for part in flagged):
            flags["truncated"] = rows.end & TRUNCATED > 0
        return table.with_columns(**flags)
    if (~terminated & ~unflagged & (rows.next_action < 0)).any():
        raise DataError(
            f"{log.name}: some files say where episodes end and others do not, which one table "
            "cannot show. Compact each kind apart, and give both results to `learn`."
        )
    following = pl.col("^next_.*$")
    return table.with_columns(pl.when(pl.lit(pl.Series(~terminated))).then(following))
