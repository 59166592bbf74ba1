"""The files of a log, listed but not opened."""

from dataclasses import dataclass
from pathlib import Path

from tdoffline.core.errors import UsageError
from tdoffline.data.columns import known_names
from tdoffline.data.sources import Data, open_tables


@dataclass(frozen=True)
class File:
    name: str
    location: str
    stamp: str

    @property
    def is_parquet(self) -> bool:
        return self.location.lower().endswith((".parquet", ".pq", ".parq"))


def files_of(data: Data) -> list[File]:
    tables = open_tables(data, known_names({}))
    for table in tables:
        if not table.location:
            raise UsageError(
                f"--cache and --cluster need files, and {table.name} is not one. "
                "Write it to a file first."
            )
    return [File(table.name, table.location, table.stamp) for table in tables]


def exists(location: str) -> bool:
    return Path(location).exists()
