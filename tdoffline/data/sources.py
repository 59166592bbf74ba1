"""From what a user names (files, folders, patterns, frames, streams) to tables."""

import dataclasses
import logging
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from tdoffline.core.errors import DataError, UsageError
from tdoffline.data.columns import Known, known_names, name_key, role_of
from tdoffline.data.frames import open_frame
from tdoffline.data.listing import File, list_files, note_skipped
from tdoffline.data.metadata import COMPACTED, MODEL
from tdoffline.data.opening import open_file, open_stream
from tdoffline.data.spelling import respelled
from tdoffline.data.stores import redacted
from tdoffline.data.table import Table

# A path, a Polars or pandas frame, anything that exports an Arrow stream, or a list of those.
Data = Any

_REQUESTS_AT_ONCE = 16
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_RESULT_COLUMNS = ({"policy_value"}, {"replayed", "td_error"})


def open_tables(data: Data, known: Known) -> list[Table]:
    """A table for each file or frame in `data`, in the order given. A file is read only once."""
    tables: dict[object, Table] = {}
    for source in data if isinstance(data, list | tuple) else [data]:
        if isinstance(source, str) and source == "-":
            tables["-"] = tables.get("-") or _standard_input(known)
        elif isinstance(source, str | os.PathLike):
            for identity, table in _open_files(list_files(source), known).items():
                tables.setdefault(identity, table)
        else:
            tables[len(tables)] = open_frame(source)
    if not tables:
        raise UsageError("Give at least one file or table.")
    return respelled(list(tables.values()), known)


def open_table(source: Data) -> Table:
    """The one table that `source` names."""
    first, *others = open_tables(source, known_names({}))
    if others:
        raise DataError(f"{redacted(str(source))} holds {len(others) + 1} files. Name one of them.")
    return first


def _standard_input(known: Known) -> Table:
    if sys.stdin is None or sys.stdin.isatty():
        raise UsageError("- reads standard input, but nothing is piped in.")
    return open_stream(sys.stdin.buffer, "standard input", known)


def _open_files(files: list[File], known: Known) -> dict[str, Table]:
    def opened(file: File) -> Table:
        return _with_partition(open_file(file, known))

    # Requests to a store mostly wait, whereas threads only slow down the opening of local files.
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        tables = list((pool.map if files[0].store else map)(opened, files))
    identities = (file.name if file.store else os.path.realpath(file.path) for file in files)
    return _without_results(dict(zip(identities, tables, strict=True)))


def _without_results(tables: dict[str, Table]) -> dict[str, Table]:
    """Models, predictions and learning curves are often written beside the log they came from."""
    logs = {identity: table for identity, table in tables.items() if not is_result(table)}
    if not logs:
        return tables
    results = [table.name for identity, table in tables.items() if identity not in logs]
    note_skipped(results, "written by tdoffline, and not a log")
    compacted = [table.name for table in logs.values() if table.metadata.get("kind") == COMPACTED]
    if 0 < len(compacted) < len(logs):
        logging.getLogger("tdoffline").warning(
            "%r is a compacted log. If it was made from the files beside it, those count twice.",
            compacted[0],
        )
    return logs


def is_result(table: Table) -> bool:
    """Whether it is a model, a learning curve or the output of `predict`."""
    columns = table.schema.keys()
    return table.metadata.get("kind") == MODEL or any(own <= columns for own in _RESULT_COLUMNS)


def _with_partition(table: Table) -> Table:
    """Folders named key=value add columns, unless the file has that name or that role already."""
    folders = Path(table.location).parts[:-1] if "=" in table.location else ()
    pairs = [map(unquote, folder.split("=", 1)) for folder in folders if "=" in folder[1:]]
    if not pairs:
        return table
    taken = {role_of(column) or name_key(column) for column in table.schema}
    cells = {
        key: _partition_cell(value, table.is_text)
        for key, value in pairs
        if (role_of(key) or name_key(key)) not in taken
    }
    frame = table.frame.with_columns(cell.alias(key) for key, cell in cells.items())
    return dataclasses.replace(table, frame=frame, partition=tuple(cells))


def _partition_cell(value: str, as_text: bool) -> pl.Expr:
    if value in ("", _NULL_PARTITION):
        return pl.lit(None, pl.String if as_text else pl.Null)
    if not as_text and value.lower() in ("true", "false"):
        return pl.lit(value.lower() == "true")
    is_whole = len(value) < 19 and value.removeprefix("-").isdecimal() and str(int(value)) == value
    return pl.lit(int(value), pl.Int64) if is_whole and not as_text else pl.lit(value, pl.String)
