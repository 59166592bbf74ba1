"""The page's tables, cut to a size that a browser and a mailbox can take."""

import html
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from tdoffline.core.words import number
from tdoffline.views.markup import clipped
from tdoffline.views.report.digest import Digest
from tdoffline.views.text import label

MOST_STATES = 5000
_MOST_DEPARTURES = 10
_LONGEST_LABEL = 200
_MOST_BYTES = 3_000_000
_MARKUP_PER_CELL = 30
_SHARES = ("probability", "logged")


class Column(NamedTuple):
    title: str
    is_label: bool


class Cell(NamedTuple):
    """The page sorts by `rank`, so it need not know the types of labels. Nulls have none."""

    text: str
    rank: int | None


@dataclass(frozen=True)
class Listing:
    columns: list[Column]
    rows: list[tuple[Cell, ...]]


def percent(share: float) -> str:
    """A share that is never rounded to all, or to nothing."""
    return "<1%" if 1e-9 < share < 0.01 else ">99%" if 0.99 < share < 1 - 1e-9 else f"{share:.0%}"


def state_listing(digest: Digest) -> Listing:
    """Every state in the model's order or, of too many, the most visited."""
    titles = {"state": "State", "action": "Action", "probability": "Probability"}
    if not digest.model.has_actions:
        titles = {"state": "State"}
    elif digest.states["probability"].is_in([0.0, 1.0]).all():
        del titles["probability"]
    else:
        titles["action"] = "Likeliest action"
    titles["value"] = "Fitted value" if digest.fitted else "Value"
    if digest.fitted:
        titles["visits"] = "Visits"
    if digest.comparable:
        titles["support"] = "With this action"

    ranked = digest.states.with_row_index().sort("visits", descending=True, maintain_order=True)
    top = ranked.head(MOST_STATES)
    listing = _listing(top, titles, digest)
    rows = listing.rows[: _how_many_fit(listing)]
    if len(rows) == len(ranked):
        rows = [rows[at] for at in top["index"].arg_sort()]
    return Listing(listing.columns, rows)


def departure_listing(digest: Digest) -> Listing:
    titles = {
        "state": "State",
        "action": "Favored action",
        "probability": "In the policy",
        "logged": "In the log",
        "support": "Rows with it",
        "changed": "Decisions changed",
        "usual": "Most logged action",
    }
    return _listing(digest.departures(_MOST_DEPARTURES), titles, digest)


def _how_many_fit(listing: Listing) -> int:
    size = 0
    for count, row in enumerate(listing.rows):
        size += sum(len(html.escape(cell.text).encode()) + _MARKUP_PER_CELL for cell in row)
        if size > _MOST_BYTES:
            return count
    return len(listing.rows)


def _listing(frame: pl.DataFrame, titles: Mapping[str, str], digest: Digest) -> Listing:
    scene = digest.scene
    names = {"state": scene.state_names, "action": scene.action_names, "usual": scene.action_names}
    cells = []
    for name in titles:
        column = frame[name]
        spell = _labels(names[name]) if name in names else _numbers(column)
        texts = ["-" if value is None else spell(value) for value in column.to_list()]
        order = pl.Series(texts, dtype=pl.String) if names.get(name) else column
        ranks = zip(order.arg_sort().arg_sort(), column.is_null(), strict=True)
        cells.append(list(map(Cell, texts, (None if null else rank for rank, null in ranks))))
    columns = [Column(title, name in names) for name, title in titles.items()]
    return Listing(columns, list(zip(*cells, strict=True)))


def _labels(names: tuple[str, ...]) -> Callable[[Any], str]:
    return lambda value: clipped(label(value, names), _LONGEST_LABEL)


def _numbers(column: pl.Series) -> Callable[[Any], str]:
    """Values get the same decimals all the way down, so that they line up."""
    if column.name in _SHARES:
        return percent
    typical = column.abs().filter(column != 0).quantile(0.9)
    if column.name != "value" or not isinstance(typical, float) or not 1e-4 < typical < 1e15:
        return number
    decimals = max(3 - math.floor(math.log10(typical)), 0)
    return lambda value: f"{value:z,.{decimals}f}"
