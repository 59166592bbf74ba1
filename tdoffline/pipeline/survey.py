"""What has to be known of each file before a log can be folded in pieces."""

import dataclasses
import hashlib
import json
from dataclasses import dataclass

import numpy as np
import polars as pl

from tdoffline.core.matching import label_text
from tdoffline.data import values
from tdoffline.data.columns import Chosen
from tdoffline.data.edges import Bins
from tdoffline.data.log import Log
from tdoffline.data.part import Part
from tdoffline.data.rows import TERMINATED, TRUNCATED, Need
from tdoffline.data.table import Batch, reading

_ID_WIDTH = 24


@dataclass(frozen=True)
class Reading:
    """How a log is read: all that its sums depend on, apart from its files."""

    columns: Chosen
    bins: Bins
    need: Need

    def open(self, *locations: str) -> Log:
        return Log(list(locations), self.columns, self.bins)


@dataclass(frozen=True)
class Survey:
    """Files of one `shape` have the same columns, label types, gamma and scene.

    A file `looks_ahead` if some row takes something from the next one, which may be in another
    file. `span` holds its first and last episode id, in an order of text that sorts numbers
    rightly. `start` is the step at which all its episodes begin, if they agree.
    """

    shape: str
    roles: list[str]
    rows: int
    looks_ahead: bool = False
    span: list[str] | None = None
    start: float | None = None


def survey(how: Reading, location: str) -> Survey:
    """This reads only a Parquet file's footer, unless its episodes could matter."""
    part = Log(location, how.columns).parts[0]
    table = part.table
    facts = [table.metadata.get(name) for name in ("kind", "gamma", "scene")]
    with reading(table.name):
        rows = table.frame.select(pl.len()).collect().item()
    found = Survey(digest(table.schema, table.is_text, facts), sorted(part.roles), rows)
    whole = part.has("next_state") and (part.is_ours or not how.need.next_actions)
    if whole or part.has("weight") or not rows:
        return found
    looks_ahead = not part.has("next_state") or _lacks_next_actions(how.open(location), how.need)
    found = dataclasses.replace(found, looks_ahead=looks_ahead)
    return _with_episodes(found, part) if part.has("episode") else found


def digest(*facts: object) -> str:
    """A short name for anything that has a faithful `repr`."""
    text = json.dumps(facts, default=repr)
    return hashlib.blake2b(text.encode(), digest_size=12).hexdigest()


def _lacks_next_actions(log: Log, need: Need) -> bool:
    part = log.parts[0]
    if not (part.has("action") and part.has("next_action")):
        return True
    batches = part.batches(*part.roles_for(need))
    blocks = (part.rows(batch, need, log.states, log.actions) for batch in batches)
    return any((r.next_action[r.end & (TERMINATED | TRUNCATED) == 0] < 0).any() for r in blocks)


def _with_episodes(found: Survey, part: Part) -> Survey:
    def first_steps(frame: pl.DataFrame) -> pl.DataFrame:
        return frame.group_by("id").agg(pl.col("step").min(), pl.col("rows").sum())

    def keyed(batch: Batch) -> pl.DataFrame:
        counted = part.clock == "step"
        step = values.moments(batch, part.roles["step"][0]) if counted else np.nan
        ids = part.cells(batch, "episode").to_frame("id")
        return first_steps(ids.with_columns(step=step, rows=pl.lit(1, pl.Int64)))

    blocks = [keyed(batch) for batch in part.batches("episode", "step")]
    if not blocks:
        return dataclasses.replace(found, rows=0)
    episodes = first_steps(pl.concat(blocks))
    ids = label_text(episodes["id"]).fill_null("").str.pad_start(_ID_WIDTH)
    steps = episodes["step"].to_numpy()
    return dataclasses.replace(
        found,
        rows=int(episodes["rows"].sum()),
        span=[str(ids.min()), str(ids.max())],
        start=float(steps[0]) if (steps == steps[0]).all() else None,
    )
