"""From what `--bins` asks for to edges, which do not depend on the order of a log's rows."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from tdoffline.core.arrays import Floats, Longs
from tdoffline.core.errors import DataError, UsageError
from tdoffline.core.threads import ordered_map
from tdoffline.data.bins import as_numbers, elements
from tdoffline.data.columns import NAMES, name_key
from tdoffline.data.part import Part
from tdoffline.data.table import Batch

Bins = Mapping[str, int | str | Sequence[float]]

MOST_BINS = 10_000
_CELLS = 1 << 17
_ROLES = ("state", "action")


def find_edges(parts: Sequence[Part], bins: Bins) -> dict[str, list[float]]:
    """The edges of each element that `bins` names. A number of bins costs a pass over the log."""
    asked = {key: _parsed(key, value) for key, value in bins.items()}
    head = next((part.head for part in parts if part.head and part.roles == parts[0].roles), None)
    if head is None:
        raise DataError(f"{parts[0].table.name} has no rows.")
    aliases = dict(_aliases(parts[0], head))
    wanted: dict[str, int | list[float]] = {}
    matches = {key: [e for e in aliases if name_key(key) in aliases[e]] for key in asked}
    for key in sorted(asked, key=lambda key: -len(matches[key])):  # The narrowest one wins.
        if not matches[key]:
            raise UsageError(
                f"--bins: {key!r} is no part of the state or action, which are made of "
                f"{', '.join(aliases)}. Name the state's columns with --column state=A,B."
            )
        wanted |= dict.fromkeys(matches[key], asked[key])
    spreads = _spreads(parts, [name for name, value in wanted.items() if isinstance(value, int)])
    return {
        name: spreads[name].edges(value) if isinstance(value := wanted[name], int) else value
        for name in aliases
        if name in wanted
    }


def _parsed(key: str, value: int | str | Sequence[float]) -> int | list[float]:
    advice = (
        f"--bins {key}: give a number of bins from 1 to {MOST_BINS:,}, or rising edges such as "
        f"-0.5,0,0.5. Write a single edge with a decimal point, as in {key}=0.0."
    )
    if isinstance(value, int | np.integer) or re.fullmatch(r"\d+", str(value)):
        if not 1 <= (count := int(str(value))) <= MOST_BINS:
            raise UsageError(advice)
        return count if count > 1 else []
    try:
        edges = [float(edge) for edge in (value.split(",") if isinstance(value, str) else value)]
    except (TypeError, ValueError) as error:
        raise UsageError(advice) from error
    if not all(low < high for low, high in itertools.pairwise(edges)) or np.isnan(edges).any():
        raise UsageError(advice)
    return [edge for edge in edges if math.isfinite(edge)]


def _aliases(part: Part, head: Batch) -> Iterator[tuple[str, set[str]]]:
    """Each element, with the keys of its own name, its field's, its column's and its role's."""
    for role in filter(part.has, _ROLES):
        names = part.roles[role]
        following = part.roles.get(f"next_{role}", names)
        for name, successor in itertools.zip_longest(
            names, following[: len(names)], fillvalue=role
        ):
            wholes = [name, successor, *(NAMES[role].split() if len(names) == 1 else [])]
            for element, _ in elements(head.frame[name], name):
                within = element.removeprefix(name)
                spellings = [role, *wholes, *(whole + within for whole in wholes), within or name]
                yield element, set(map(name_key, spellings))


def _spreads(parts: Sequence[Part], wanted: list[str]) -> dict[str, "_Spread"]:
    def frames() -> Iterator[pl.DataFrame]:
        for part in parts:
            named = {
                ours: theirs
                for role in _ROLES
                for ours, theirs in zip(
                    *(p.roles.get(role, []) for p in (parts[0], part)), strict=False
                )
                if any(element.startswith(ours) for element in wanted)
            }
            for batch in part.table.batches(list(named.values())):
                yield pl.DataFrame({ours: batch.frame[theirs] for ours, theirs in named.items()})

    def summarized(frame: pl.DataFrame) -> dict[str, _Spread]:
        found = (element for cells in frame for element in elements(cells, cells.name))
        return {name: _Spread.of(cells) for name, cells in found if name in wanted}

    spreads = {name: _Spread(np.empty(0, np.int64), np.empty(0), 0) for name in wanted}
    for more in ordered_map(summarized, frames() if wanted else []):
        spreads |= {name: _Spread.merged([spreads[name], more[name]]) for name in more}
    for name, spread in spreads.items():
        if not len(spread.keys):
            raise DataError(f"{parts[0].table.name}: {name!r} holds no numbers to cut into bins.")
    return spreads


class _Spread:
    """How often each value occurs, with as few of its last bits dropped as bounds the table.

    That number of bits follows from the set of values alone, however they were split or ordered.
    `keys` are floats seen as integers of the same order, in ascending order.
    """

    def __init__(self, keys: Longs, counts: Floats, dropped: int) -> None:
        while True:
            keys = keys >> dropped << dropped
            starts = np.flatnonzero(np.append(len(keys) > 0, keys[1:] != keys[:-1]))
            keys, counts = keys[starts], np.add.reduceat(counts, starts)
            if len(keys) <= _CELLS:
                break
            # Neighbors merge when the highest bit in which they differ is dropped.
            dropped = max(
                dropped + 1, int((keys[1:] ^ keys[:-1]).view(np.uint64).min()).bit_length()
            )
        self.keys, self.counts, self.dropped = keys, counts, dropped

    @classmethod
    def of(cls, cells: pl.Series) -> "_Spread":
        values = as_numbers(cells).to_numpy()
        values = np.sort(values[np.isfinite(values)] + 0.0)
        return cls(_flipped(values.view(np.int64)), np.ones(len(values)), 0)

    @classmethod
    def merged(cls, spreads: Iterable["_Spread"]) -> "_Spread":
        keys, counts, dropped = zip(*((s.keys, s.counts, s.dropped) for s in spreads), strict=True)
        order = np.argsort(np.concatenate(keys), kind="stable")
        return cls(np.concatenate(keys)[order], np.concatenate(counts)[order], max(dropped))

    def edges(self, bins: int) -> list[float]:
        """Edges that give each bin about as many rows. Equal values are never parted."""
        values = _flipped(self.keys).view(np.float64).tolist()
        below = np.cumsum(self.counts)
        edges: list[float] = []
        first = 0
        for left in range(bins, 1, -1):
            if first == len(values) - 1:
                break
            taken = below[first - 1] if first else 0
            last = max(first, len(values) - left)  # Leave a value for each bin that is to come.
            at = first + int(
                np.argmin(abs(below[first : last + 1] - taken - (below[-1] - taken) / left))
            )
            edges.append(_roundest(values[at], values[at + 1]))
            first = at + 1
        return edges


def _flipped(bits: Longs) -> Longs:
    """Negative floats count down as integers. This turns them around, and back."""
    return bits ^ (bits >> 63 & np.int64(2**63 - 1))


def _roundest(low: float, high: float) -> float:
    """A number with few digits, well between two values, so that rounding moves neither across."""
    middle, reach = low / 2 + high / 2, (high / 2 - low / 2) * 0.9
    rounded = (float(f"{middle:.{digits}g}") for digits in range(1, 18))
    return next((edge for edge in rounded if low < edge and abs(edge - middle) <= reach), high)
