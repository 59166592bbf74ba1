"""Getting a log's rows into episode order: by seeing that they are, or by sorting on disk."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from tdoffline.core.arrays import Floats, Longs
from tdoffline.core.errors import DataError
from tdoffline.core.files import Scratch
from tdoffline.core.matching import label_text
from tdoffline.core.threads import ordered_map
from tdoffline.data import values
from tdoffline.data.part import Part
from tdoffline.data.rows import Rows
from tdoffline.data.table import Batch, Table


@dataclass(frozen=True)
class Order:
    """The order of some parts of a log, which have the same episode and step roles."""

    parts: Sequence[Part]

    @property
    def has_episodes(self) -> bool:
        return self.parts[0].has("episode")

    @property
    def clock(self) -> str | None:
        return self.parts[0].clock

    def keys(self, part: Part, batch: Batch) -> tuple[Longs, Floats]:
        """Each row's episode, as a number, and its step or time. Both are 0 if there is none."""
        count = len(batch.frame)
        step = values.moments(batch, part.roles[self.clock][0]) if self.clock else np.zeros(count)
        if not self.has_episodes:
            return np.zeros(count, np.int64), step
        for column in part.roles["episode"]:
            values.filled(batch, column)
        ids = part.cells(batch, "episode")
        ids = ids.cast(pl.Int64, wrap_numerical=True) if self._numbered else label_text(ids).hash()
        return ids.to_numpy().view(np.int64), step

    @cached_property
    def _numbered(self) -> bool:
        """Other ids are hashed: they are only compared, so no table of them has to be kept."""
        return all(t.is_integer() for part in self.parts for t in part.label_types("episode"))

    @cached_property
    def holds(self) -> bool:
        """Whether every episode's rows already stand together, and in order."""
        if not self.has_episodes:
            return self.clock != "time" or all(count == 1 for count in self._run_counts())
        highest = -np.inf
        for ids, _ in self._runs():  # Rising ids settle it without remembering any.
            if ids[0] <= highest or (ids[1:] <= ids[:-1]).any():
                return self._repeats_are_restarts()
            highest = ids[-1].item()
        return True

    def _run_counts(self) -> Iterator[int]:
        total = 0
        for ids, _ in self._runs():
            total += len(ids)
            yield total

    def _repeats_are_restarts(self) -> bool:
        """An id may come again only with the same first step, which makes it another episode."""

        def consistent(runs: pl.DataFrame) -> bool:
            distinct = runs.n_unique() if self.clock == "step" else len(runs)
            return runs["id"].n_unique() == distinct

        seen = []
        for ids, steps in self._runs():
            seen.append(pl.DataFrame({"id": ids, "step": steps}))
            if not consistent(seen[-1]):
                return False
        return consistent(pl.concat(seen))

    def _runs(self) -> Iterator[tuple[Longs, Floats]]:
        """The id and first step of each stretch of rows that follow on."""
        batches = ((p, b) for p in self.parts for b in p.batches("episode", "step", "time"))
        before: tuple[Longs, Floats] | None = None
        for ids, steps in ordered_map(lambda job: self.keys(*job), batches):
            starts = np.ones(len(ids), np.bool_)
            starts[1:] = ~self.follow((ids[:-1], steps[:-1]), (ids[1:], steps[1:]))
            if before:
                starts[:1] = ~self.follow(before, (ids[:1], steps[:1]))
            before = ids[-1:], steps[-1:]
            if starts.any():
                yield ids[starts], steps[starts]

    def follow(self, these: tuple[Longs, Floats], those: tuple[Longs, Floats]) -> np.ndarray:
        """Whether each of `those` can come after each of `these`. Only times may tie."""
        later = those[1] > these[1] if self.clock == "step" else those[1] >= these[1]
        return np.asarray((those[0] == these[0]) & later)

    def sorted(self, blocks: Iterable[Rows]) -> Table:
        """The rows of `blocks` in a temporary file, by episode and then by step."""
        scratch = Scratch()
        files = []
        for number, rows in enumerate(blocks):
            files.append(scratch.folder / f"{number}.arrow")
            filled = {name: column for name, column in rows._asdict().items() if len(column)}
            pl.DataFrame(filled).write_ipc(files[-1])
        frame = pl.scan_ipc(files, glob=False).with_row_index("row")
        keys = ["episode", "step", "row"]
        if self.clock and self.has_episodes and len(self.parts) > 1:
            frame = frame.join(_restarted(frame), on="episode", how="left")
            frame = frame.with_columns(origin=pl.col("part") * pl.col("restarted").fill_null(0))
            keys.insert(1, "origin")
        result = scratch.folder / "sorted.arrow"
        frame.sort(keys).select(list(filled)).sink_ipc(result)
        for file in files:
            file.unlink()
        table = Table("the sorted log", pl.scan_ipc(result, glob=False), spool=scratch)
        if self.clock == "step":
            self._refuse_repeated_steps(table.frame)
        return table

    def _refuse_repeated_steps(self, frame: pl.LazyFrame) -> None:
        same = [pl.col(key) == pl.col(key).shift() for key in ("episode", "step", "part")]
        repeated = frame.filter(*same).head(1).collect()
        if len(repeated):
            row = repeated.row(0, named=True)
            part = self.parts[row["part"]]
            episode = f"episode {row['episode']}" if self._numbered else "an episode"
            column = part.roles["step"][0]
            raise DataError(
                f"{part.table.name}: {episode} has {column} {row['step']:.15g} twice, so its order "
                f"is unclear. Remove the repeated rows, name all that identifies an episode with "
                f"--column episode=A,B, or allow ties with --column time={column}."
            )


def _restarted(frame: pl.LazyFrame) -> pl.LazyFrame:
    """The ids that have the same step in two files, and so name an episode in each."""
    spread = frame.group_by("episode", "step").agg(
        restarted=pl.col("part").min() != pl.col("part").max()
    )
    return spread.filter("restarted").select("episode", restarted=pl.lit(1)).unique()
