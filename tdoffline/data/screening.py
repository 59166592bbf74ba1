"""Telling early that a column cannot hold the labels of a table: it is continuous, or a row id."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from tdoffline.core.arrays import Array
from tdoffline.data.bins import as_numbers, elements
from tdoffline.data.labels import Labels, labels_for
from tdoffline.data.part import FIRST_ROWS, Part
from tdoffline.data.table import Batch

_MOST_FILES = 16
_FEW_FRACTIONS = 16
_MANY_FRACTIONS = 100
_MOST_LONE_FRACTIONS = 4000
_ROWS_TO_DOUBT = 100
_ROWS_TO_REFUSE = 10_000


@dataclass(frozen=True)
class Doubt:
    kind: str
    text: str
    refuses: bool


def heads(parts: Sequence[Part], rows: int = FIRST_ROWS) -> Iterator[tuple[Part, Batch]]:
    """About the first `rows` rows of a log."""
    left = rows
    for part in parts[:_MOST_FILES]:
        if left > 0 and (batch := part.head if rows == FIRST_ROWS else part.first(left)):
            left -= len(batch.frame)
            yield part, batch


def new_labels(parts: Sequence[Part], role: str) -> Labels:
    """Labels for `role` and its successor."""
    return labels_for(role, [t for part in parts for t in part.label_types(role, f"next_{role}")])


def doubt_about(parts: Sequence[Part], role: str) -> Doubt | None:
    """What speaks against the labels of `role`. Only a likely row id costs more than a glance."""
    parts = [part for part in parts if not part.is_ours]
    if not parts:
        return None
    labels = new_labels(parts, role)
    if any(t.is_nested() for t in parts[0].label_types(role)) and (first := parts[0].first(1)):
        parts[0].encoded(first, role, labels)  # Refuses images before thousands are decoded.
    sample = list(heads(parts))
    if not sample:
        return None
    ids = np.concatenate([part.encoded(batch, role, labels) for part, batch in sample])
    unique = _lone(ids) / len(ids)
    if continuous := list(_continuous(sample, role, mostly_unique=unique > 0.5)):
        return _needs_bins(sample[0][0], role, continuous)
    if role == "state" and unique == 1 and not any(part.has("weight") for part in parts):
        return _row_id(parts, sample)
    return None


def _lone(values: Array) -> int:
    """How many values occur just once."""
    return int(np.count_nonzero(np.unique(values, return_counts=True)[1] == 1))


def _continuous(
    sample: list[tuple[Part, Batch]], role: str, *, mostly_unique: bool
) -> Iterator[str]:
    """The elements whose fractional values hardly recur. A few doses or prices do recur."""
    numbers = defaultdict(list)
    for part, batch in sample:
        for name in part.roles[role]:
            cells = part.labelled(batch.frame[name])
            for element, values in elements(cells, name):
                if values.dtype.is_float() or values.dtype in (pl.String, pl.Decimal):
                    numbers[element].append(as_numbers(values).fill_nan(None).drop_nulls())
    rows = sum(len(batch.frame) for _, batch in sample)
    for element, columns in numbers.items():
        found = pl.concat(columns).to_numpy()
        fractions = found[found != np.floor(found)]
        lone = _lone(fractions) > max(_FEW_FRACTIONS, min(_MOST_LONE_FRACTIONS, rows // 2))
        if lone or (mostly_unique and len(np.unique(fractions)) > _MANY_FRACTIONS):
            yield element


def _needs_bins(part: Part, role: str, continuous: list[str]) -> Doubt:
    columns = (
        n
        for n in part.roles[role]
        if any(e.split("[")[0] == n or e.startswith(f"{n}.") for e in continuous)
    )
    names = continuous if part.cut_as else list(columns) or continuous
    options = " ".join(f"--bins {shlex.quote(f'{name}=6')}" for name in names[:8])
    return Doubt(
        f"continuous-{role}",
        f"{part.table.name}: the {role} is continuous, since the values of {continuous[0]!r} "
        f"hardly ever recur, and a table learns nothing from {role}s seen once. Cut it into bins "
        f"with {options}, or at edges of your own: --bins COLUMN=-1,0,1.",
        refuses=True,
    )


def _row_id(parts: Sequence[Part], sample: list[tuple[Part, Batch]]) -> Doubt | None:
    """Reads on to the first state that recurs, or to the limit on distinct labels."""
    labels, seen, rows = new_labels(parts, "state"), np.zeros(0, np.bool_), 0
    for part in parts:
        for batch in part.batches("state"):
            ids = part.encoded(batch, "state", labels)
            seen = np.pad(seen, (0, labels.size + 1 - len(seen)))
            seen[ids] = True
            rows += len(ids)
            if np.count_nonzero(seen) < rows:
                return None
    if rows < _ROWS_TO_DOUBT:
        return None
    # One walk down a corridor is a model of it, and logged probabilities still weigh episodes.
    part, batch = sample[0]
    choices = part.has("action") and part.cells(batch, "action").n_unique() > 1
    return Doubt(
        "row-id",
        f"{part.table.name}: the state {','.join(part.roles['state'])!r} looks like a row id. It "
        f"is different in each of the {rows:,} rows, so every value would rest on one row and no "
        "two actions could be compared. Name what describes the situation with --column "
        "state=A,B, or group its values with --bins.",
        refuses=rows >= _ROWS_TO_REFUSE and choices and not part.has("action_prob"),
    )
