"""`predict`: add a model's action and value to each row of a table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import polars as pl

from tdoffline.api.results import Result
from tdoffline.core.files import Scratch
from tdoffline.core.model import Model
from tdoffline.data.columns import Chosen, known_names
from tdoffline.data.metadata import COMPACTED, TRANSITIONS, footer
from tdoffline.data.models import read_model
from tdoffline.data.output import Output, PathLike
from tdoffline.data.sources import Data, open_table, open_tables
from tdoffline.data.table import Table
from tdoffline.pipeline.lookup import Lookup, Sampling
from tdoffline.pipeline.predictions import Predictions
from tdoffline.pipeline.spreadsheet import SEPARATORS

if TYPE_CHECKING:
    from rich.console import RenderableType


@dataclass(frozen=True, kw_only=True)
class Predicted(Result):
    """`unknown` rows got nulls. `escaped` cells of a CSV file got a leading apostrophe."""

    path: PathLike
    rows: int
    unknown: int
    added: tuple[str, ...]
    sampled: bool
    escaped: int
    notes: tuple[str, ...]
    scratch: Scratch | None = field(default=None, repr=False)

    def to_polars(self) -> pl.DataFrame:
        """The rows that were written. Those of a CSV file are text."""
        table = open_table(self.path)
        return table.frame.select(pl.nth(range(len(table.schema)))).collect()

    def __rich__(self) -> "RenderableType":
        from tdoffline.views.applying import predicted_view

        return predicted_view(self.to_dict())


def predict(
    model: PathLike | Model,
    data: Data,
    *,
    output: PathLike | None = None,
    seed: int = 0,
    most_likely: bool = False,
    columns: Chosen | None = None,
    prefix: str = "policy_",
    overwrite: bool = False,
) -> Predicted:
    """Write the rows of `data` with `policy_action`, `policy_prob` and `policy_value` added.

    The options are those of `tdoffline predict`. Without `output`, the rows go to a temporary file
    that lasts as long as the result.
    """
    sampling = Sampling(seed, most_likely)
    lookup = Lookup(model if isinstance(model, Model) else read_model(model))
    # No column is named as one of labels, whose cells would be respelled on the way through.
    names = dict.fromkeys(known_names(columns or {"state": lookup.states.columns}), "")
    tables = open_tables(data, names)
    scratch = None
    if output is None:
        scratch = Scratch()
        output = scratch.folder / "predictions.parquet"
    target = Output.claim(output, overwrite=overwrite, inputs=[model, *(t.path for t in tables)])
    predictions = Predictions(lookup, tables, columns or {}, prefix)
    escaped = 0
    if separator := SEPARATORS.get(target.path.suffix.lower()):
        escaped = predictions.write_text(target, separator, sampling)
    else:
        predictions.write_parquet(target.as_parquet(), _footer(tables), sampling)
    return Predicted(
        path=target.path,
        rows=predictions.rows,
        unknown=predictions.unknown,
        added=tuple(predictions.added),
        sampled=lookup.is_stochastic and not most_likely,
        escaped=escaped,
        notes=tuple(_notes(predictions, escaped, lookup)),
        scratch=scratch,
    )


def _footer(tables: Sequence[Table]) -> dict[str, str]:
    """A log stays a log: `learn` needs its gamma, and to know that its rows are weighted."""
    first, *others = (table.metadata for table in tables)
    shared = {key: fact for key, fact in first.items() if all(m.get(key) == fact for m in others)}
    if shared.get("kind") not in (TRANSITIONS, COMPACTED):
        return {}
    kept = {key: shared[key] for key in ("gamma", "scene") if key in shared}
    return footer(shared["kind"], **kept)


def _notes(predictions: Predictions, escaped: int, lookup: Lookup) -> Iterator[str]:
    if 0 < predictions.unknown == predictions.rows:
        example = lookup.states.labels[0]
        yield (
            f"The model knows none of these states. Its own look like {example!r}, and come from "
            f"{', '.join(map(repr, lookup.states.columns))}. Check the labels, or use --column."
        )
    if escaped:
        yield (
            f"{escaped:,} cells begin like a formula, and got a leading apostrophe so that a "
            "spreadsheet does not run them. Write Parquet to keep them as they are."
        )
