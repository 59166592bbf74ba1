"""`compact`: fold a log into weighted rows."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from tdoffline.api.provenance import command_line
from tdoffline.api.results import Result
from tdoffline.data.columns import Chosen
from tdoffline.data.log import Bins, Log
from tdoffline.data.metadata import COMPACTED, footer
from tdoffline.data.output import Output, PathLike
from tdoffline.data.sources import Data
from tdoffline.pipeline.compaction import compacted, edges_for_result

if TYPE_CHECKING:
    from rich.console import RenderableType

_LARGE = 10_000


@dataclass(frozen=True, kw_only=True)
class Compacted(Result):
    """`distinct_rows` weighted rows that stand for `rows` transitions."""

    table: pl.DataFrame = field(repr=False)
    path: Path | None
    rows: int
    distinct_rows: int
    rows_left_out: int
    gamma: float | None
    command: str
    notes: tuple[str, ...]

    def to_polars(self) -> pl.DataFrame:
        """The rows. To learn from this frame, rather than the file, name its `weight` column."""
        return self.table

    def __rich__(self) -> "RenderableType":
        from rich.console import Group

        from tdoffline.views.text import plain

        done = f"Folded {self.rows:,} rows into {self.distinct_rows:,} weighted rows"
        return Group(
            plain(f"{done} in {self.path}" if self.path else done, "bold"),
            *(plain(f"Note: {note}") for note in self.notes),
        )


def compact(
    data: Data,
    *,
    gamma: float | None = None,
    columns: Chosen | None = None,
    bins: Bins | None = None,
    output: PathLike | None = None,
    overwrite: bool = False,
) -> Compacted:
    """Count the copies of each distinct row of `data`, which may hold earlier results too.

    The file records `gamma`, or else the one that the log's files record.
    """
    log = Log(data, columns, bins)
    recorded = any(part.table.metadata.get("gamma") is not None for part in log.parts)
    gamma = log.gamma(gamma) if recorded or gamma is not None else None
    target = None
    if output is not None:
        target = Output.claim(output, overwrite=overwrite, inputs=log.paths).as_parquet()
    table = compacted(log)
    sources = data if isinstance(data, list | tuple) else [data]
    command = command_line("compact", sources, gamma=gamma, **log.options)
    if target:
        facts = footer(COMPACTED, command=command, gamma=gamma, scene=log.scene)
        with target.writing() as path:
            table.write_parquet(path, metadata=facts)
    return Compacted(
        table=table,
        path=target.path if target else None,
        rows=round(table["weight"].sum()),
        distinct_rows=len(table),
        rows_left_out=log.rows_left_out,
        gamma=gamma,
        command=command,
        notes=(*log.notes, *_bins_note(log), *_advice(table), *_if_inside(target, sources)),
    )


def _bins_note(log: Log) -> list[str]:
    options = shlex.join(
        word
        for name, edges in edges_for_result(log).items()
        for word in ("--bins", f"{name}={','.join(map(str, edges)) or 1}")
    )
    return [f"One value stands for each bin. Read the result with {options}"] if options else []


def _if_inside(target: Output | None, sources: Sequence[Data]) -> list[str]:
    folders = (Path(source) for source in sources if isinstance(source, str | os.PathLike))
    return [
        f"The result lies in {folder}, where its rows now count twice. Move it, or the raw files."
        for folder in folders
        if target and target.path.resolve().is_relative_to(folder.resolve())
    ]


def _advice(table: pl.DataFrame) -> list[str]:
    if len(table) < _LARGE or 2 * table["reward"].n_unique() < table["weight"].sum():
        return []
    return [
        "Most rewards differ, so few rows could be merged. `learn --cache` keeps only their sums."
    ]
