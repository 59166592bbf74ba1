"""A log that is folded piece by piece: through a cache, on a cluster, or both."""

import contextlib
import dataclasses
import functools
import itertools
import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from tdoffline.core.counts import Counts
from tdoffline.data.listing import note_skipped
from tdoffline.data.log import Log, NoRows
from tdoffline.data.output import PathLike
from tdoffline.data.remarks import Remarks
from tdoffline.data.rows import Need, Rows
from tdoffline.data.sources import Data
from tdoffline.data.vector import Vector
from tdoffline.learning.fold import counts_of
from tdoffline.pipeline.cache import Cache
from tdoffline.pipeline.files import File, files_of
from tdoffline.pipeline.pieces import Piece, Surveys, pieces_of
from tdoffline.pipeline.sums import LabelTypes, Sums, Total
from tdoffline.pipeline.survey import Reading, survey
from tdoffline.pipeline.workers import Workers, workers_at

R = TypeVar("R")

_say = logging.getLogger("tdoffline").info


@contextlib.contextmanager
def in_pieces(
    data: Data, how: Reading, cache: PathLike | None, cluster: str | None
) -> Iterator[tuple[Log, Callable[[Log, Need], Counts]]]:
    """An outline of the log, and the fold that gives its counts."""
    files = files_of(data)
    kept = None if cache is None else Cache(cache, how)
    if any(str(asked).isdigit() and int(str(asked)) > 1 for asked in how.bins.values()):
        _say("A number of bins depends on every row. Give edges, to spare that pass.")
        how = dataclasses.replace(how, bins=Log(data, how.columns, how.bins).bins)
    with workers_at(cluster) as workers:
        pieces = _Pieces(files, how, kept, workers)
        yield pieces.log, lambda log, need: pieces.fold()


class _Pieces:
    def __init__(
        self, files: Sequence[File], how: Reading, cache: Cache | None, workers: Workers
    ) -> None:
        self._cache, self._workers = cache, workers
        known = {file: found for file in files if cache and (found := cache.survey(file))}
        new = [file for file in files if file not in known]
        found_now = workers.map(functools.partial(survey, how), [file.location for file in new])
        known |= zip(new, found_now, strict=True)
        self._all = {file: known[file] for file in files}
        self._surveys = {file: found for file, found in self._all.items() if found.roles}
        self._doubtful = any(found.doubtful for found in known.values())
        logs = list(self._surveys)
        opened = logs if self._doubtful else _one_of_each_shape(self._surveys, set(new))
        self.log = _Outline(opened or files, logs, how)
        results = [file.name for file in files if file not in self._surveys]
        note_skipped(results, "written by tdoffline, and not a log")
        self._how = dataclasses.replace(how, bins=self.log.bins)

    def fold(self) -> Counts:
        log = self.log
        vectors = log.judge(self._how.need) if self._doubtful else itertools.repeat(Vector())
        pieces = pieces_of(self._surveys, vectors)
        for piece in pieces:
            if len(piece.files) > 1 and piece.own is None:
                _say(
                    f"{len(piece.files):,} files can only be read together, since their episodes "
                    "or the meaning of their rows may depend on each other."
                )
        if self._cache:
            total = self._cache.total(log, self._all, pieces, self._fold_each)
        else:
            sums = self._workers.merged(self._how, LabelTypes.of(log), pieces)
            total = Total(log.states, log.actions, sums)
        log.remarks = Remarks(total.remarks)
        log.rows_left_out = log.remarks.left_out
        if not total.size:
            raise NoRows(
                f"{log.name} has no {'whole transitions' if log.rows_left_out else 'rows'}."
            )
        return counts_of(log, total)

    def _fold_each(self, pieces: Sequence[Piece]) -> Iterator[Sums]:
        read = len({file for piece in pieces for file in piece.files})
        _say(f"Reading {read:,} of {len(self._surveys):,} files. The cache has the rest.")
        return self._workers.each(self._how, LabelTypes.of(self.log), pieces)


def _one_of_each_shape(surveys: Surveys, new: set[File]) -> list[File]:
    """A new file is opened in any case, so choosing one leaves all the others shut."""
    alike: dict[str, list[File]] = {}
    for file, found in surveys.items():
        alike.setdefault(found.shape, []).append(file)
    return [max(files, key=lambda f: (surveys[f].rows > 0, f in new)) for files in alike.values()]


class _Outline(Log):
    """All about a log but its rows. Opening one file of each shape is enough for that."""

    def __init__(self, opened: Sequence[File], files: Sequence[File], how: Reading) -> None:
        super().__init__([file.name for file in opened], how.columns, how.bins)
        self.files = files

    @property
    def name(self) -> str:
        others = len(self.files) - 1
        return self.files[0].name + (f" and {others} more" if others else "")

    @property
    def paths(self) -> list[Path]:
        return [Path(file.location) for file in self.files]

    def judge(self, need: Need) -> list[Vector]:
        """What the first rows show, which needs every file to be open."""
        for part in self.parts if need.actions else []:
            part.require("action", ", or learn state values with --algo td0")
        self._screen(need)
        return [stream.vector for stream in self._streams]

    def map(self, function: Callable[[Rows], R], need: Need) -> Iterator[R]:
        raise NotImplementedError("An outline stands for the log's columns, not for its rows.")
