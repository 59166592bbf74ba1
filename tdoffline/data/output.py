"""Where results go. An output appears whole or not at all, and destroys nothing by accident."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from tdoffline.core.errors import TdofflineError, UsageError
from tdoffline.core.files import replacing

PathLike = str | os.PathLike[str]
_NOT_PARQUET = {".csv", ".tsv", ".txt", ".json", ".jsonl", ".xlsx", ".html", ".npz", ".arrow"}


@dataclass(frozen=True)
class Output:
    """A destination that has been checked, so that a long job does not fail at its end."""

    path: Path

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
        target = Path(path).expanduser()
        if target.exists():
            if not target.is_file():
                raise TdofflineError(f"{path} is not a file. Name a file to write.")
            paths = (Path(source) for source in inputs if isinstance(source, str | os.PathLike))
            if any(source.exists() and target.samefile(source) for source in paths):
                raise TdofflineError(f"{path} is also an input. Choose another output.")
            if not (overwrite or replaces(target)):
                raise TdofflineError(f"{path} exists. Choose another name, or pass --overwrite.")
        return cls(target)

    def as_parquet(self) -> "Output":
        """Refuse a name that promises another format."""
        if self.path.suffix.lower() in _NOT_PARQUET:
            raise UsageError(f"This writes Parquet. Name it {self.path.with_suffix('.parquet')}.")
        return self

    @contextlib.contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield a temporary path, which becomes the output if the block succeeds."""
        try:
            with replacing(self.path.resolve()) as temporary:
                yield temporary
        except (OSError, pl.exceptions.ComputeError) as error:
            cause = getattr(error, "strerror", None) or error
            raise TdofflineError(f"Could not write {self.path}: {cause}") from error

    def write_table(self, table: pl.DataFrame) -> None:
        """Write a table of numbers: as CSV if the name says so, else as Parquet."""
        with self.writing() as path:
            is_csv = self.path.suffix.lower() == ".csv"
            table.write_csv(path) if is_csv else table.write_parquet(path)
