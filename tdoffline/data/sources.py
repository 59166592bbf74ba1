"""From what a user names (files, folders, patterns, frames, streams) to tables."""

import bz2
import dataclasses
import glob
import gzip
import lzma
import os
import re
import shutil
import sys
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import IO, Any

import polars as pl

from tdoffline.core.errors import DataError, UsageError
from tdoffline.core.files import Scratch
from tdoffline.data.columns import known_names
from tdoffline.data.metadata import read_footer
from tdoffline.data.table import Table, reading
from tdoffline.data.text import open_text

# A path, a Polars or pandas frame, anything that exports an Arrow stream, or a list of those.
Data = Any

_PARQUET = (".parquet", ".pq", ".parq")
_ARROW = (".arrow", ".ipc", ".feather", ".arrows")
_JSON_LINES = (".jsonl", ".ndjson")
_TEXT = (".csv", ".tsv", ".tab")
_DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}


def open_tables(data: Data, known: Collection[str]) -> list[Table]:
    """A table for each file or frame in `data`, in the order given. A file is read only once."""
    tables: dict[object, Table] = {}
    for source in data if isinstance(data, list | tuple) else [data]:
        if isinstance(source, str | os.PathLike) and source != "-":
            for path in _files(os.fspath(source)):
                tables.setdefault(path.resolve(), _open_file(path, str(path), known))
        else:
            tables[len(tables)] = _open_unnamed(source, known)
    if not tables:
        raise UsageError("Give at least one file or table.")
    return list(tables.values())


def open_table(source: Data) -> Table:
    """The one table that `source` names."""
    first, *others = open_tables(source, known_names({}))
    if others:
        raise DataError(f"{source} holds {len(others) + 1} files. Name one of them.")
    return first


def _files(name: str) -> Iterator[Path]:
    path = Path(name).expanduser()
    matches = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    found = False
    for match in sorted(matches, key=_natural):
        for file in _data_files(match) if match.is_dir() else [match]:
            found = True
            yield file
    if not found:
        raise DataError(
            f"{name} holds no data files." if path.is_dir() else f"{name} does not exist."
        )


def _data_files(folder: Path) -> list[Path]:
    """Writers mark their bookkeeping and their unfinished files with a leading . or _."""
    suffixes = {*_PARQUET, *_ARROW, *_JSON_LINES, *_TEXT}
    files = (
        path
        for path in folder.rglob("*")
        if path.is_file()
        and suffixes.intersection(map(str.lower, path.suffixes[-2:]))
        and not any(part[0] in "._" for part in path.relative_to(folder).parts)
    )
    return sorted(files, key=_natural)


def _natural(path: Path) -> str:
    """Sorts part-2 before part-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))


def _open_file(path: Path, name: str, known: Collection[str]) -> Table:
    with reading(name):
        suffix = path.suffix.lower()
        status = path.stat()
        if suffix in _DECOMPRESSORS:
            with _DECOMPRESSORS[suffix](path) as stream:
                table = _open_spooled(stream, name, known)
        elif path.is_file():
            table = _open_by_contents(path, name, known)
        else:
            with path.open("rb") as pipe:
                table = _open_spooled(pipe, name, known)
    if not path.is_file():
        return table
    stamp = f"{status.st_size}-{status.st_mtime_ns}"
    return dataclasses.replace(table, path=path, location=str(path.absolute()), stamp=stamp)


def _open_by_contents(path: Path, name: str, known: Collection[str]) -> Table:
    with path.open("rb") as file:
        start = file.read(8)
    if start.startswith(b"PAR1"):
        frame = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        return Table(name, frame, metadata=read_footer(path, name))
    if start.startswith(b"ARROW1"):
        return Table(name, pl.scan_ipc(path, glob=False))
    if path.suffix.lower() in _PARQUET:
        raise DataError(f"{name} is not a Parquet file. Is it empty, or named wrongly?")
    if start.startswith(b"{"):
        return Table(name, pl.scan_ndjson(path, infer_schema_length=None))
    return open_text(path, name, known)


def _open_spooled(stream: IO[bytes], name: str, known: Collection[str]) -> Table:
    """Streams are copied to a temporary file, since most methods read a log twice."""
    spool = Scratch()
    path = spool.folder / "spool"
    with path.open("wb") as file:
        shutil.copyfileobj(stream, file, 1 << 20)
    return dataclasses.replace(_open_by_contents(path, name, known), spool=spool)


def _open_unnamed(source: Any, known: Collection[str]) -> Table:
    if isinstance(source, str):
        with reading("standard input"):
            return _open_spooled(sys.stdin.buffer, "standard input", known)
    name = f"the {type(source).__name__}"
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return Table(name, source.lazy())
    if type(source).__module__.startswith("pandas"):
        return Table(name, pl.from_pandas(source).lazy())
    if not hasattr(source, "__arrow_c_stream__"):
        raise UsageError(f"Cannot read {name}. Give a path, a frame or an Arrow stream.")
    spool = Scratch()
    path = spool.folder / "spool"
    with reading(name):
        pl.scan_arrow_c_stream(source).sink_ipc(path)
    return Table(name, pl.scan_ipc(path, glob=False), spool=spool)
