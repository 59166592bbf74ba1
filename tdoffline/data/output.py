"""Where results go. An output appears whole or not at all, and destroys nothing by accident."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from tdoffline.core.errors import TdofflineError, UsageError
from tdoffline.core.files import Scratch, replacing
from tdoffline.data.formats import PARQUET, by_name
from tdoffline.data.stores import Store, local_path, redacted, split

PathLike = str | os.PathLike[str]
_NOT_DATA = (".txt", ".json", ".html")


@dataclass(frozen=True)
class Output:
    """A destination that has been checked, so that a long job does not fail at its end.

    It is the local file `path`, or the object `key` in `store`.
    """

    path: Path
    store: Store | None = None
    key: str = ""

    @classmethod
    def claim(
        cls,
        path: PathLike,
        *,
        overwrite: bool,
        inputs: Iterable[object] = (),
        replaces: Callable[[Path], bool] = lambda path: False,
    ) -> "Output":
        """Check `path`. `replaces` recognizes an earlier result that may go without `overwrite`."""
        given = os.fspath(path)
        if local := local_path(given):
            output = cls(local)
        else:
            store, key = Store.of(given)
            output = cls(store.path(key), store, key)
        name = output.path
        with output._explaining():
            exists, is_file = output._status()
        if given == "-" or given.endswith("/") or (exists and not is_file):
            raise TdofflineError(f"{redacted(given)} is not a file. Name a file to write.")
        sources = (os.fspath(s) for s in inputs if isinstance(s, str | os.PathLike))
        if exists and any(map(output._is, sources)):
            raise TdofflineError(f"{name} is also an input. Choose another output.")
        if exists and not (overwrite or replaces(output.path)):
            raise TdofflineError(f"{name} exists. Choose another name, or pass --overwrite.")
        return output

    def _status(self) -> tuple[bool, bool]:
        """Whether something is there, and whether that is a file."""
        if not self.store:
            return self.path.exists(), self.path.is_file()
        info = self.store.info(self.key)
        return info.type.name != "NotFound", info.is_file

    def _is(self, source: str) -> bool:
        if local := local_path(source):
            return not self.store and local.exists() and self.path.samefile(local)
        root, key, _ = split(source)
        return str(self.path) == f"{redacted(root)}/{key}"

    def as_parquet(self) -> "Output":
        """Refuse a name that promises another format."""
        promised, packing = by_name(self.path.name)
        if packing or promised not in (PARQUET, None) or self.path.suffix.lower() in _NOT_DATA:
            stem = self.path.with_suffix("") if packing else self.path
            raise UsageError(f"This writes Parquet. Name it {stem.with_suffix('.parquet')}.")
        return self

    def as_table(self) -> "Output":
        """Refuse a name that promises neither of the formats of `write_table`."""
        return self if self.path.suffix.lower() == ".csv" else self.as_parquet()

    @contextlib.contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield a temporary path, which becomes the output if the block succeeds."""
        with self._explaining():
            if self.store:
                scratch = Scratch()
                yield scratch.folder / "upload"
                self.store.upload(scratch.folder / "upload", self.key)
            else:
                with replacing(self.path.resolve()) as temporary:
                    yield temporary

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pl.exceptions.ComputeError) as error:
            cause = redacted(str(getattr(error, "strerror", None) or error))
            raise TdofflineError(f"Could not write {self.path}: {cause}") from error

    def write_table(self, table: pl.DataFrame) -> None:
        """Write a table of numbers: as CSV if the name says so, else as Parquet."""
        with self.writing() as path:
            is_csv = self.path.suffix.lower() == ".csv"
            table.write_csv(path) if is_csv else table.write_parquet(path)
