"""A log that is folded piece by piece: through a cache, on a cluster, or both."""

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from tdoffline.core.counts import Counts
from tdoffline.core.errors import DataError, UsageError
from tdoffline.data.log import Log
from tdoffline.data.output import PathLike
from tdoffline.data.rows import Need, Rows
from tdoffline.data.sources import Data
from tdoffline.learning.fold import counts_of, fold
from tdoffline.learning.methods import Return, Settings
from tdoffline.pipeline.cache import Cache
from tdoffline.pipeline.files import File, files_of
from tdoffline.pipeline.pieces import Piece, pieces_of
from tdoffline.pipeline.sums import LabelTypes, Sums, Total
from tdoffline.pipeline.survey import Reading, Survey, survey
from tdoffline.pipeline.workers import Workers, workers_at

R = TypeVar("R")

_say = logging.getLogger("tdoffline").info


@contextlib.contextmanager
def open_log(
    data: Data, how: Reading, settings: Settings, cache: PathLike | None, cluster: str | None
) -> Iterator[tuple[Log, Callable[[Log, Need], Counts]]]:
    """The log, and the way to fold it. A cluster is held for as long as the block lasts."""
    if (cache is not None or cluster is not None) and (reason := _why_rows_are_needed(settings)):
        if cluster is not None:
            raise UsageError(
                f"{reason}, so it cannot run on a cluster. Leave out --cluster, or use q-learning, "
                "td0, sarsa or expected-sarsa without --alpha."
            )
        _say(f"{reason}, so the cache is not used and the whole log is read.")
        cache = None
    if cache is None and cluster is None:
        yield Log(data, how.columns, how.bins), fold
        return
    files = files_of(data)
    kept = None if cache is None else Cache(cache, how)
    with workers_at(cluster) as workers:
        pieces = _Pieces(files, how, kept, workers)
        yield pieces.log, lambda log, need: pieces.fold()


def _why_rows_are_needed(settings: Settings) -> str | None:
    if settings.alpha:
        return "Sequential replay (--alpha) needs the rows in order"
    if settings.method.returns != Return.ONE_STEP:
        return f"{settings.method.title} needs each episode's rows in order"
    if settings.method.double:
        return f"{settings.method.title} deals the rows, in order, into two halves"
    return None


class _Pieces:
    def __init__(
        self, files: Sequence[File], how: Reading, cache: Cache | None, workers: Workers
    ) -> None:
        self._cache, self._workers = cache, workers
        if any(str(asked).isdigit() and int(str(asked)) > 1 for asked in how.bins.values()):
            _say("A number of bins depends on every row. Give edges, to spare that pass.")
            how = dataclasses.replace(how, bins=how.open(*(file.name for file in files)).bins)
        known = {file: found for file in files if cache and (found := cache.survey(file))}
        new = [file for file in files if file not in known]
        found_now = workers.map(functools.partial(survey, how), [file.location for file in new])
        known |= zip(new, found_now, strict=True)
        self._surveys = {file: known[file] for file in files}
        self.log = _Sample(self._surveys, set(new), how)
        self._how = dataclasses.replace(how, bins=self.log.bins)

    def fold(self) -> Counts:
        log, pieces = self.log, pieces_of(self._surveys)
        for piece in pieces:
            if len(piece.files) > 1 and piece.own is None:
                _say(
                    f"Episodes may run through any of {len(piece.files):,} files, so those are "
                    "read together, as one piece. Rows with their next_state and next_action, or "
                    "episode ids that rise from file to file, let each be read apart."
                )
        if self._cache:
            total = self._cache.total(log, self._surveys, pieces, self._fold_each)
        else:
            sums = self._workers.merged(self._how, LabelTypes.of(log), pieces)
            total = Total(log.states, log.actions, sums)
        log.rows_left_out = total.rows_left_out
        if not total.size:
            lacks = "whole transitions" if total.rows_left_out else "rows"
            raise DataError(f"{log.name} has no {lacks}.")
        return counts_of(log, total)

    def _fold_each(self, pieces: Sequence[Piece]) -> Iterator[Sums]:
        read = len({file for piece in pieces for file in piece.files})
        _say(f"Reading {read:,} of {len(self._surveys):,} files. The cache has the rest.")
        return self._workers.each(self._how, LabelTypes.of(self.log), pieces)


class _Sample(Log):
    """One file of each shape, which tells all about a log but its rows, and opens far sooner."""

    def __init__(self, surveys: Mapping[File, Survey], new: set[File], how: Reading) -> None:
        self._files = list(surveys)
        alike: dict[str, list[File]] = {}
        for file, found in surveys.items():
            alike.setdefault(found.shape, []).append(file)
        # A new file is opened in any case, so choosing one leaves all the others shut.
        chosen = [max(f, key=lambda f: (surveys[f].rows > 0, f in new)) for f in alike.values()]
        super().__init__([file.name for file in chosen], how.columns, how.bins)

    @property
    def name(self) -> str:
        others = len(self._files) - 1
        return self._files[0].name + (f" and {others} more" if others else "")

    @property
    def paths(self) -> list[Path]:
        return [Path(file.location) for file in self._files]

    def map(self, function: Callable[[Rows], R], need: Need) -> Iterator[R]:
        raise NotImplementedError("A sample stands for the log's columns, not for its rows.")
