"""The sums of each piece of a log, kept between runs, and their total.

A run that only adds files reads the total and nothing else. Sums are never subtracted, which would
leave rounding behind: when a file changes or goes, the total is added up again from the pieces.
"""

import functools
import os
import posixpath
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath

import polars as pl

from tdoffline.core.errors import UsageError
from tdoffline.data.log import Log
from tdoffline.data.output import PathLike
from tdoffline.data.stores import is_uri
from tdoffline.pipeline.files import File
from tdoffline.pipeline.pieces import Piece
from tdoffline.pipeline.store import Entry, Store
from tdoffline.pipeline.sums import LabelTypes, Sums, Total
from tdoffline.pipeline.survey import Reading, Survey, digest

_NOTHING = Entry({"files": {}, "pieces": [], "types": None}, Sums(pl.DataFrame()))

Fold = Callable[[Sequence[Piece]], Iterator[Sums]]


class Cache:
    """One run's view of a cache. Other options, and other versions, have entries of their own."""

    def __init__(self, folder: PathLike, how: Reading) -> None:
        if not (name := os.fspath(folder)) or is_uri(name):
            raise UsageError("--cache takes the name of a folder on a local or mounted disk.")
        self._store = Store(Path(folder).expanduser())
        self._options = digest(sorted(how.columns.items()), sorted(how.bins.items()), how.need)
        self._total_name = f"total-{self._options}"
        found = self._store.read(self._total_name)
        self._total = found if found and found.facts["code"] == _code() else _NOTHING

    def survey(self, file: File) -> Survey | None:
        """What the last run found in `file`, if it has not changed since."""
        stamp, found = self._total.facts["files"].get(file.location, (None, None))
        return Survey(**found) if stamp == file.stamp else None

    def total(
        self, log: Log, surveys: Mapping[File, Survey], pieces: Sequence[Piece], fold: Fold
    ) -> Total:
        """Add up `pieces`, calling `fold` only for those that are not here."""
        reading = digest(_code(), log.bins)
        wanted = {_signature(reading, piece): piece for piece in pieces}
        files = {file.location: [file.stamp, vars(found)] for file, found in surveys.items()}
        types = digest(LabelTypes.of(log))
        facts = {"code": _code(), "types": types, "files": files, "pieces": list(wanted)}
        total = Total(log.states, log.actions, self._sums(wanted, types, fold))
        if facts != self._total.facts:
            self._store.write(self._total_name, Entry(facts, total.sums()))
            self._forget_all_but(list(files))
            self._store.sweep()
        return total

    def _forget_all_but(self, locations: list[str]) -> None:
        """The last run may have read another log, whose files stay. A store is not asked."""
        folder = posixpath.commonpath([posixpath.dirname(f"/{name}") for name in locations])
        for old in self._total.facts["files"].keys() - set(locations):
            beside = PurePosixPath(f"/{old}").is_relative_to(folder)
            if beside if is_uri(old) else not Path(old).exists():
                self._store.forget(digest(old))

    def _sums(self, wanted: Mapping[str, Piece], types: str, fold: Fold) -> Iterator[Sums]:
        held = set(self._total.facts["pieces"])
        if self._total.facts["types"] == types and held <= wanted.keys():
            yield self._total.sums
        else:
            held = set()
        stale = {}
        for signature in (signature for signature in wanted if signature not in held):
            entry = self._store.read(self._name(wanted[signature]))
            if entry and entry.facts["signature"] == signature:
                yield entry.sums
            else:
                stale[signature] = wanted[signature]
        for signature, sums in zip(stale, fold(list(stale.values())), strict=True):
            self._store.write(self._name(stale[signature]), Entry({"signature": signature}, sums))
            yield sums

    def _name(self, piece: Piece) -> str:
        """A piece takes the place of the one that its file had before."""
        return f"{digest((piece.own or piece.files[0]).location)}-{self._options}"


def _signature(reading: str, piece: Piece) -> str:
    files = [(file.location, file.stamp, file == piece.own) for file in piece.files]
    return digest(reading, files, piece.vector)


@functools.cache
def _code() -> str:
    """Changes with the code that reads and folds, so that an upgrade never uses stale sums."""
    package = Path(__file__).parents[1]
    sources = (p for name in ("data", "learning", "pipeline") for p in package.glob(f"{name}/*.py"))
    return digest(pl.__version__, sorted(zlib.crc32(path.read_bytes()) for path in sources))
