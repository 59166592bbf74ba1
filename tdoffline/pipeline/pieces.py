"""Cutting a log into pieces whose sums add up to those of the whole.

Most rows are whole transitions, so any stretch of a file is a piece. But a row without its next
state, or for Sarsa without its next action, takes that from its episode's next row. A file of such
rows is read beside the files that share episodes with it, and only its own rows are counted. Where
those are many or unknown, or rows may be auto-resets, all the files make one piece.
"""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from tdoffline.data.vector import Vector
from tdoffline.pipeline.files import File
from tdoffline.pipeline.survey import Survey

# A file is read once for each piece that has it, so this bounds the extra work of a first run.
_MOST_FILES_PER_PIECE = 3

Surveys = Mapping[File, Survey]


@dataclass(frozen=True)
class Piece:
    """The rows of `files`, or only those of the file `own`, which are `rows` in number.

    `vector` is what the whole log shows about these files, or None if they are the whole log.
    A piece that is `divisible` may be cut at any row. `first_row` is set if it has been.
    """

    files: tuple[File, ...]
    rows: int
    vector: Vector | None
    own: File | None = None
    divisible: bool = False
    first_row: int | None = None

    @classmethod
    def of_all(cls, surveys: Surveys, vector: Vector | None) -> "Piece":
        return cls(tuple(surveys), sum(found.rows for found in surveys.values()), vector)

    def divided(self, most_rows: int) -> list["Piece"]:
        if not self.divisible or self.rows <= most_rows:
            return [self]
        return [
            dataclasses.replace(self, first_row=first, rows=min(most_rows, self.rows - first))
            for first in range(0, self.rows, most_rows)
        ]


def pieces_of(surveys: Surveys, vectors: Iterable[Vector]) -> list[Piece]:
    """`surveys` is in the order of the log. `vectors` has one for each run of files of one kind."""
    if len({found.spelling for found in surveys.values() if found.rows}) > 1:
        return [Piece.of_all(surveys, None)]
    runs = itertools.groupby(surveys, lambda file: _kind(surveys[file]))
    pieces = []
    for (_, files), vector in zip(runs, vectors, strict=False):
        if filled := {file: surveys[file] for file in files if surveys[file].rows}:
            pieces += _apart(filled, vector) or [Piece.of_all(filled, vector)]
    return pieces


def _kind(found: Survey) -> object:
    """Episodes span only consecutive files of one kind."""
    clock = next(filter(found.has, ("step", "time")), None)
    return clock, *map(found.has, ("episode", "next_state", "weight"))


def _apart(surveys: Surveys, vector: Vector) -> list[Piece] | None:
    """A piece for each file, if that can be done."""
    files, linked = list(surveys), any(found.looks_ahead for found in surveys.values())
    if vector.resets or (linked and vector.shared_ids):
        return None
    neighbors = _neighbors(list(surveys.values())) if linked else [[]] * len(files)
    if neighbors is None:
        return None
    return [
        Piece(tuple(files[at] for at in near), found.rows, vector, own=file)
        if found.looks_ahead and len(near) > 1
        else Piece((file,), found.rows, vector, divisible=found.divisible and not found.looks_ahead)
        for (file, found), near in zip(surveys.items(), neighbors, strict=True)
    ]


def _neighbors(surveys: list[Survey]) -> list[list[int]] | None:
    """For each file, the files that may hold its episodes. None if they are many, or unknown."""
    first, spans = surveys[0], [found.span for found in surveys if found.span]
    if len(spans) < len(surveys):
        return None
    # If all episodes begin at the same step, an id in two files names an episode in each.
    if first.start is not None and all(found.start == first.start for found in surveys):
        return [[at] for at in range(len(surveys))]
    # Without a clock or next states, whether an id goes on in another file depends on all files.
    most = _MOST_FILES_PER_PIECE if any(map(first.has, ("step", "time", "next_state"))) else 1
    low, high = np.unique(spans, return_inverse=True)[1].reshape(-1, 2).T
    neighbors = []
    for begins, ends in zip(low, high, strict=True):
        neighbors.append(np.flatnonzero((low <= ends) & (high >= begins)).tolist())
        if len(neighbors[-1]) > most:
            return None
    return neighbors
