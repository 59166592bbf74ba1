"""Getting a log's rows into episode order: by seeing that they are, or by sorting on disk."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, NoReturn

import numpy as np
import polars as pl

from tdoffline.core.arrays import Flags, Floats, Longs
from tdoffline.core.errors import DataError
from tdoffline.core.files import Scratch
from tdoffline.core.matching import label_text
from tdoffline.core.threads import ordered_map
from tdoffline.data import values
from tdoffline.data.blanks import missing
from tdoffline.data.part import Part
from tdoffline.data.remarks import Remark, Remarks
from tdoffline.data.rows import Rows
from tdoffline.data.table import Batch, Table

_FEW_RUNS = 10
_LANE_BITS = 16


class Keys(NamedTuple):
    """Each row's episode, as a number, and its step or time. Both are 0 if there is none."""

    episode: Longs
    step: Floats


@dataclass(frozen=True)
class Order:
    """The order of some parts of a log, by their numbers, which have the same episode roles.

    With several `lanes`, rows are dealt out to that many sequences, whatever their ids.
    """

    parts: Mapping[int, Part]
    lanes: int = 1

    @property
    def first(self) -> Part:
        return next(iter(self.parts.values()))

    @property
    def has_episodes(self) -> bool:
        return self.first.has("episode")

    @property
    def clock(self) -> str | None:
        return self.first.clock

    def keys(self, part: Part, batch: Batch) -> Keys:
        count = len(batch.frame)
        step = values.moments(batch, part.roles[self.clock][0]) if self.clock else np.zeros(count)
        columns = [_episode_keys(batch, name) for name in part.roles.get("episode", [])]
        episode = columns[0] if columns else np.zeros(count, np.int64)
        for column in columns[1:]:
            episode = episode * 0x2545F4914F6CDD1D + column
        return Keys(episode, step)

    def follow(self, episode: Longs, step: Floats) -> Flags:
        """Whether each row but the first can come after the one before. Only times may tie."""
        later = step[1:] > step[:-1] if self.clock == "step" else step[1:] >= step[:-1]
        return np.asarray((episode[1:] == episode[:-1]) & later)

    def refuse(self, rows: Rows, at: int, role: str, problem: str) -> NoReturn:
        """Raise for one of `rows`, by its place in its file."""
        part, row = self.parts[int(rows.part[at])], rows.row[at]
        column, first_line = part.roles[role][0], part.table.first_line
        line = f" (line {row + first_line:,})" if first_line else ""
        problem = problem.format(column=column, step=f"{rows.step[at]:.15g}")
        raise DataError(f"{part.table.name}, row {row + 1:,}{line}, column {column!r}: {problem}")

    @cached_property
    def holds(self) -> bool:
        """Whether every episode's rows already stand together, and in order."""
        if self.lanes > 1:
            return False
        if not self.has_episodes:
            return not self.clock or self._clock_restarts()
        return self._ids_rise or self._repeats_are_restarts()

    @cached_property
    def _ids_rise(self) -> bool:
        """Rising ids settle it without remembering any. `collect` writes them so in each file."""
        if all(part.is_ours for part in self.parts.values()):
            return True
        highest = -np.inf
        for runs in self._runs():
            ids = runs["id"].to_numpy()
            if ids[0].item() <= highest or (ids[1:] <= ids[:-1]).any():
                return False
            highest = ids[-1].item()
        return True

    def _repeats_are_restarts(self) -> bool:
        """An id may come again only with the same first step, which makes it another episode."""

        def consistent(runs: pl.DataFrame) -> bool:
            distinct = runs.n_unique(["id", "step"]) if self.clock == "step" else len(runs)
            return runs["id"].n_unique() == distinct

        seen = []
        for runs in self._runs():
            seen.append(runs)
            if not consistent(runs):
                return False
        return not seen or consistent(pl.concat(seen))

    def _clock_restarts(self) -> bool:
        """With no episode ids: whether the clock goes back for new episodes, or rows are mixed."""
        starts = pl.concat([pl.Series(dtype=pl.Float64), *(runs["step"] for runs in self._runs())])
        if len(starts) < 2 or 2 * starts.unique_counts().to_numpy().max() > len(starts):
            return True
        if self.clock == "time":
            return False
        steps = pl.concat(pl.Series(keys.step) for _, _, keys in self._all_keys())
        if steps.n_unique() == len(steps):
            return False
        if len(starts) > _FEW_RUNS and not self.first.has("next_state"):
            raise DataError(
                f"{self.first.table.name} has neither next states nor episodes, and its column "
                f"{self.first.roles['step'][0]!r} does not count up from one start, so its order "
                "is unknown. Name what tells its episodes apart with --column episode=NAME."
            )
        return True

    def reused_ids(self) -> Remarks:
        """Where one file begins an episode twice. In a sorted log, linking sees that instead."""
        remarks = Remarks()
        if self.has_episodes and self.holds and not self._ids_rise:
            runs = pl.concat(self._runs())
            if len(again := runs.filter(~pl.struct("id", "part").is_first_distinct())):
                remarks.counts[Remark.REPEATED_STEP] = len(again)
                remarks.first[Remark.REPEATED_STEP] = again["part"][0], again["row"][0]
        return remarks

    @cached_property
    def ids_restart(self) -> bool:
        """Whether files begin with the same episode id, as all do that have none."""
        heads = ((part, part.first(1)) for part in self.parts.values())
        ids = [self.keys(part, batch).episode[0] for part, batch in heads if batch]
        return len(set(ids)) < len(ids)

    def _all_keys(self) -> Iterator[tuple[int, Batch, Keys]]:
        def keyed(job: tuple[int, Batch]) -> tuple[int, Batch, Keys]:
            return *job, self.keys(self.parts[job[0]], job[1])

        roles = "episode", "step", "time"
        return ordered_map(
            keyed, ((n, b) for n, p in self.parts.items() for b in p.batches(*roles))
        )

    def _runs(self) -> Iterator[pl.DataFrame]:
        """The id, first step and place of each stretch of rows that follow on."""
        before = None
        for part, batch, (ids, steps) in self._all_keys():
            goes_on = before and self.follow(*map(np.append, before, (ids[0], steps[0])))[0]
            starts = np.flatnonzero(~np.append(bool(goes_on), self.follow(ids, steps)))
            before = ids[-1], steps[-1]
            if len(starts):
                row = batch.start + starts if batch.rows is None else batch.rows[starts]
                yield pl.DataFrame(
                    {"id": ids[starts], "step": steps[starts], "row": row, "part": part}
                )

    def dealt(self, blocks: Iterable[Rows]) -> Iterator[Rows]:
        """All stored rows, with their lane in the last bits of their episode."""
        before = 0
        for rows in blocks:
            lane = np.arange(before, before := before + len(rows.state)) % self.lanes
            yield rows._replace(episode=rows.episode << _LANE_BITS | lane)

    def sorted(self, blocks: Iterable[Rows]) -> Table:
        """The rows of `blocks` in a temporary file, by episode and then by step."""
        scratch = Scratch()
        files = []
        for number, rows in enumerate(blocks):
            files.append(scratch.folder / f"{number}.arrow")
            filled = {name: column for name, column in rows._asdict().items() if len(column)}
            pl.DataFrame(filled).write_ipc(files[-1])
        frame = pl.scan_ipc(files, glob=False)
        keys = [pl.col("episode"), pl.col("step")]
        if self.lanes > 1:
            keys = [pl.col("episode") & (1 << _LANE_BITS) - 1]
        elif self.clock and self.has_episodes and len(self.parts) > 1:
            frame = frame.join(_restarted(frame), on="episode", how="left")
            keys.insert(1, pl.col("part") * pl.col("restarted").fill_null(0))
        result = scratch.folder / "sorted.arrow"
        frame.sort(*keys, "part", "row").select(list(filled)).sink_ipc(result)
        for file in files:
            file.unlink()
        return Table("the sorted log", pl.scan_ipc(result, glob=False), spool=scratch)


def _episode_keys(batch: Batch, column: str) -> Longs:
    """Whole numbers as they are, in whatever type. Other ids are only compared, and so hashed."""
    cells = values.filled(batch, column)
    if cells.dtype.is_integer():
        return cells.cast(pl.Int64, wrap_numerical=True).to_numpy()
    if cells.dtype == pl.Object:
        batch.refuse(np.array([True]), column, "{value} is a Python object. Use integers or text.")
    if (empty := missing(cells)).any():
        batch.refuse(empty, column, "the episode is missing. Fill it in or remove the row.")
    runs = cells.rle().struct.unnest()
    text = (
        label_text(runs["value"]) if cells.dtype != pl.Binary else runs["value"].bin.encode("hex")
    )
    whole = text.cast(pl.Int64, strict=False)
    exact = (whole.cast(pl.String) == text).fill_null(False)
    keys = whole.zip_with(exact, text.hash().reinterpret(signed=True))
    return np.repeat(keys.to_numpy(), runs["len"].to_numpy())


def _restarted(frame: pl.LazyFrame) -> pl.LazyFrame:
    """The ids that have the same step in two files, and so name an episode in each."""
    spread = frame.group_by("episode", "step").agg(
        restarted=pl.col("part").min() != pl.col("part").max()
    )
    return spread.filter("restarted").select("episode", restarted=pl.lit(1)).unique()
