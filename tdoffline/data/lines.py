"""Files made of lines: how long a line may be, which line is at fault, and JSON Lines."""

import codecs
import functools
import glob
import json
import mmap
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

import polars as pl

from tdoffline.core.errors import DataError
from tdoffline.core.files import Scratch
from tdoffline.data.table import Table, reading

LONGEST = 1 << 22

_KINDS = {bool: "a boolean", int: "a number", float: "a number", list: "a list", dict: "an object"}


def refuse_long_line(name: str, number: int | None = None) -> NoReturn:
    place = f"{name}, line {number:,}, is" if number else f"{name} has a line"
    raise DataError(
        f"{place} longer than the limit of {LONGEST >> 20} MiB. "
        "Is it a table with one row on each line? If so, save it as Parquet."
    )


def check_lengths(path: Path, name: str, end: bytes = b"\n") -> None:
    """Jumps from one line end to the last one within the limit, so it reads very little."""
    if path.stat().st_size <= LONGEST:
        return
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        start = 0
        while start + LONGEST < len(data):
            last = data.rfind(end, start, start + LONGEST + 1)
            if last < 0:
                blocks = (data[at : min(at + LONGEST, start)] for at in range(0, start, LONGEST))
                refuse_long_line(name, 1 + sum(block.count(end) for block in blocks))
            start = last + 1


def decoded(line: bytes, name: str, number: int) -> str:
    try:
        text = line.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise DataError(
            f"{name}, line {number:,}, is not UTF-8 text, nor is the file in another format that "
            "tdoffline reads. Save it as CSV in UTF-8, or as Parquet."
        )
    return text


def open_json_lines(path: Path, name: str) -> Table:
    """The types are taken from every line, since a column may be null for a long while."""
    check_lengths(path, name)
    spool = None
    with path.open("rb") as file:
        if file.read(3) == codecs.BOM_UTF8:
            spool = Scratch()
            path = spool.folder / "spool"
            with path.open("wb") as copy:
                shutil.copyfileobj(file, copy)
    diagnose = functools.partial(_refuse_bad_json, path, name)
    pattern = glob.escape(str(path))
    with reading(name, diagnose):
        schema = pl.scan_ndjson(pattern, infer_schema_length=None).collect_schema()
    return Table(name, pl.scan_ndjson(pattern, schema=schema), spool=spool, diagnose=diagnose)


def _refuse_bad_json(path: Path, name: str) -> None:
    def refuse(word: str) -> NoReturn:
        raise DataError(f"{name}, line {number:,}: {word} is not JSON. Write null or a number.")

    first: dict[str, tuple[str, int]] = {}
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                row = json.loads(decoded(line, name, number).strip() or "{}", parse_constant=refuse)
            except (ValueError, RecursionError):
                row = None
            if not isinstance(row, dict):
                raise DataError(
                    f"{name}, line {number:,}, is not a whole JSON object. Is the file cut short? "
                    "Write one object on each line."
                )
            for place, kind in _kinds(row):
                earlier, where = first.setdefault(place, (kind, number))
                if kind != earlier:
                    raise DataError(
                        f"{name}, line {number:,}: {place[1:]!r} is {kind}, but in line {where:,} "
                        f"it is {earlier}. Give it one type, or leave it out."
                    )


def _kinds(value: object, place: str = "") -> Iterator[tuple[str, str]]:
    """The kind of each value inside `value`. Text is left out, since anything mixes with it."""
    if kind := _KINDS.get(type(value)):
        yield place, kind
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _kinds(item, f"{place}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from _kinds(item, f"{place}[]")
