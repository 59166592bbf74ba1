"""What has to be known of each file before a log can be folded in pieces."""

import dataclasses
import hashlib
import json
from dataclasses import dataclass

import numpy as np
import polars as pl

from tdoffline.core.matching import label_text
from tdoffline.data import formats, values
from tdoffline.data.blanks import with_blanks_filled
from tdoffline.data.columns import Chosen, Known, known_names
from tdoffline.data.edges import Bins, find_edges
from tdoffline.data.listing import list_files
from tdoffline.data.opening import open_file
from tdoffline.data.part import FLAGS, Part
from tdoffline.data.rows import ENDED, Need
from tdoffline.data.screening import doubt_about, new_labels
from tdoffline.data.sources import is_result, open_tables
from tdoffline.data.spelling import respelled
from tdoffline.data.table import Batch, Table, reading
from tdoffline.data.vector import Vector

_ID_WIDTH = 24


@dataclass(frozen=True)
class Reading:
    """How a log is read: all that its sums depend on, apart from its files."""

    columns: Chosen
    bins: Bins
    need: Need


@dataclass(frozen=True)
class Survey:
    """Files of one `shape` have the same columns, label types, gamma and scene.

    `roles` is empty for a model or the like, which is no part of the log. `spelling` lists the
    kinds of label in which this file, read alone, has 3.0 turned into 3. It is `doubtful` if its
    first rows raise a question that only the whole log can settle.

    A file `looks_ahead` if some row takes something from the next one, which may be in another
    file. `span` holds its first and last episode id, in an order of text that sorts numbers
    rightly. `start` is the step at which all its episodes begin, if they agree.
    """

    shape: str
    roles: str = ""
    rows: int = 0
    divisible: bool = False
    spelling: str = ""
    doubtful: bool = False
    looks_ahead: bool = False
    span: list[str] | None = None
    start: float | None = None

    def has(self, role: str) -> bool:
        return role in self.roles.split()


def survey(how: Reading, location: str) -> Survey:
    """Of a Parquet file this reads only the first rows, unless its episodes could matter."""
    known = known_names(how.columns)
    (table,) = open_tables(location, known)
    facts = [table.metadata.get(name) for name in ("kind", "gamma", "scene")]
    found = Survey(digest(table.schema, table.is_text, facts))
    if is_result(table):
        return found
    part = Part.of(table, how.columns)
    with reading(table.name, table.diagnose):
        rows = table.frame.select(pl.len()).collect().item()
    found = dataclasses.replace(found, roles=" ".join(sorted(part.roles)))
    if not rows or (table.is_text and part.head is None):
        return found
    if how.bins:
        part = part.cut(find_edges([part], how.bins), part.roles)
    whole = part.has("next_state") and not (how.need.next_actions and part.lacks_next_actions)
    found = dataclasses.replace(
        found,
        rows=rows,
        divisible=formats.by_name(table.name) == (formats.PARQUET, None),
        spelling=_spelling(table, known) if table.is_text else "",
        doubtful=not part.is_ours and _is_doubtful(part, how.need),
        looks_ahead=not (whole or part.has("weight")),
    )
    may_be_sequel = how.need.next_actions and not part.is_ours
    if part.has("episode") and (found.looks_ahead or may_be_sequel):
        return _with_episodes(found, part)
    return found


def digest(*facts: object) -> str:
    """A short name for anything that has a faithful `repr`."""
    text = json.dumps(facts, default=repr)
    return hashlib.blake2b(text.encode(), digest_size=12).hexdigest()


def _spelling(table: Table, known: Known) -> str:
    stored = open_file(list_files(table.location, quiet=True)[0], known)

    def changes(kind: str) -> bool:
        names = {name: kind for name, its_kind in known.items() if its_kind == kind}
        return respelled([stored], names)[0] is not stored

    return " ".join(filter(changes, sorted(set(filter(None, known.values())))))


def _is_doubtful(part: Part, need: Need) -> bool:
    """Its labels may be continuous or row ids, or it may come from a vector environment."""
    if any(
        doubt_about([part], role)
        for role in ["state", *["action"] * need.actions]
        if part.has(role)
    ):
        return True
    if Vector.of([part]) != Vector():
        return True
    if part.head is None or part.has("weight") or not part.has(*FLAGS):
        return False
    # Too few to be sure of in this file, rows like auto-resets may add up to proof in several.
    states = new_labels([part], "state")
    rows = part.rows(part.head, Need(False), states, states)
    ((_, resets),) = Vector(scattered=True).reset_rows([rows])
    return bool(2 * np.count_nonzero(resets) > np.count_nonzero(rows.end[:-1] & ENDED))


def _with_episodes(found: Survey, part: Part) -> Survey:
    """A trajectory with blanks or skipped steps gets no span: the log's first rows explain it."""

    def merged(frame: pl.DataFrame) -> pl.DataFrame:
        sums = pl.col("rows", "blanks").sum()
        return frame.group_by("id").agg(pl.col("first").min(), pl.col("last").max(), sums)

    def keyed(batch: Batch) -> pl.DataFrame:
        step = values.moments(batch, part.roles["step"][0]) if part.clock == "step" else np.nan
        blanks = with_blanks_filled(batch, part.roles)[1] > 0 if trajectory else False
        ids = part.cells(batch, "episode").to_frame("id")
        one = pl.lit(1, pl.Int64)
        return merged(ids.with_columns(first=step, last=step, rows=one, blanks=blanks))

    trajectory = not part.has("next_state")
    batches = part.batches("episode", "step", *["reward", "action"] * trajectory)
    episodes = merged(pl.concat(map(keyed, batches)))
    first, last, rows = (episodes[name].to_numpy() for name in ("first", "last", "rows"))
    skips = part.clock == "step" and (last - first + 1 != rows).any()
    if trajectory and (skips or episodes["blanks"].sum()):
        return found
    ids = label_text(episodes["id"]).fill_null("").str.pad_start(_ID_WIDTH)
    return dataclasses.replace(
        found,
        rows=int(rows.sum()),
        span=[str(ids.min()), str(ids.max())],
        start=float(first[0]) if (first == first[0]).all() else None,
    )
