"""The JSON under `tdoffline` in a Parquet footer: the kind of file and how it was made."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

import polars as pl

from tdoffline.core.errors import DataError

KEY = "tdoffline"
FORMAT_VERSION = 1

TRANSITIONS = "transitions"
COMPACTED = "compacted"
MODEL = "model"


def footer(kind: str, **facts: object) -> dict[str, str]:
    """Key-value metadata for a Parquet writer."""
    return {KEY: to_json({"kind": kind, "format_version": FORMAT_VERSION, **facts})}


def to_json(value: object) -> str:
    """JSON in which dataclasses are objects."""
    return json.dumps(value, default=_plain, allow_nan=False)


def _plain(value: Any) -> object:
    return dataclasses.asdict(value) if dataclasses.is_dataclass(value) else str(value)  # type: ignore[arg-type]


def read_footer(source: Any, name: str) -> Mapping[str, Any]:
    """What `footer` stored in a Parquet file. Empty for a file that someone else wrote."""
    return stored_facts(pl.read_parquet_metadata(source), name)


def stored_facts(entries: Mapping[str, str | bytes], name: str) -> Mapping[str, Any]:
    """What `footer` stored among the key-value entries of a Parquet file."""
    try:
        stored = json.loads(entries.get(KEY, "{}"))
        newer = stored.get("format_version", 0) > FORMAT_VERSION
    except (ValueError, AttributeError, TypeError) as error:
        raise DataError(f"{name}: its {KEY} metadata is damaged. Write the file again.") from error
    if newer:
        raise DataError(f"{name} was written by a newer tdoffline. Upgrade to read it.")
    return dict(stored)
