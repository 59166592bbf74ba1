"""Delimited text as people save and type it: find the header and the separator, keep the cells."""

import csv
import itertools
import re
from collections.abc import Collection, Sequence
from pathlib import Path

import polars as pl

from tdoffline.core.errors import DataError
from tdoffline.data.columns import name_key
from tdoffline.data.table import OVERFLOW, Table

_SEPARATORS = ",;\t|"
_SAMPLE_CHARACTERS = 1 << 18
_MOST_TITLE_LINES = 50
_SAMPLE_LINES = 1000
_WHOLE_FLOAT = re.compile(r"-?(0|[1-9]\d*)[.,]0+")


def open_text(path: Path, name: str, known: Collection[str]) -> Table:
    """Every cell stays text. `known` holds the keys of names that a header may have."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            sample = file.read(_SAMPLE_CHARACTERS)
    except UnicodeDecodeError as error:
        raise DataError(
            f"{name} is not UTF-8 text, nor another format that tdoffline reads. "
            "Save it as CSV in UTF-8, or as Parquet."
        ) from error
    line_end = "\r" if "\r" in sample and "\n" not in sample else "\n"
    lines = sample.split(line_end)[:_SAMPLE_LINES]
    at, separator = _find_header(lines, known)
    header, *rows = (_cells(line, separator) for line in lines[at:])
    if not any(cell.strip() for cell in header):
        raise DataError(f"{name} is empty.")

    names = _distinct(header)
    frame = pl.scan_csv(
        path,
        has_header=False,
        skip_lines=at + 1,
        separator=separator,
        eol_char=line_end,
        schema=dict.fromkeys([*names, OVERFLOW], pl.String),
        missing_columns="insert",
        extra_columns="ignore",
        truncate_ragged_lines=True,
        raise_if_empty=False,
        glob=False,
    )
    padded = any(cell != cell.strip() for cell in header)
    samples = itertools.zip_longest(*rows[:-1] or rows, fillvalue="")
    cleaned = [
        _cleaned(pl.nth(index), cells, padded)
        for index, cells in zip(range(len(names) + 1), samples, strict=False)
    ]
    return Table(name, frame.with_columns(cleaned), first_line=at + 2, separator=separator)


def _cells(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line.rstrip("\r")], delimiter=separator), [])
    except csv.Error:
        return []


def _find_header(lines: Sequence[str], known: Collection[str]) -> tuple[int, str]:
    """The first line with the most known names, and of those the one with the most cells."""

    def score(candidate: tuple[int, str]) -> tuple[int, int]:
        keys = {name_key(cell).strip('"') for cell in _cells(lines[candidate[0]], candidate[1])}
        recognized = sum(key in known for key in keys)
        return recognized if recognized > 1 else 0, len(keys - {""})

    top = range(min(len(lines), _MOST_TITLE_LINES))
    return max(itertools.product(top, _SEPARATORS), key=score)


def _distinct(header: Sequence[str]) -> list[str]:
    """A repeated name gains spaces, so that it is still seen as a second candidate for its role."""
    names: dict[str, None] = {}
    for number, cell in enumerate(header, 1):
        name = cell.strip().strip('"') or f"column {number}"
        while name in names:
            name += " "
        names[name] = None
    return list(names)


def _cleaned(column: pl.Expr, sample: Sequence[str], padded: bool) -> pl.Expr:
    """Undo what the writer did to a whole column, judged by its first cells."""
    filled = [cell.strip() for cell in sample if cell.strip()]
    if padded:
        column = column.str.strip_chars().str.replace(r'^"(.*)"$', "$1").replace("", None)
    if filled and all(_WHOLE_FLOAT.fullmatch(cell) for cell in filled):
        return column.str.replace(r"^(-?\d+)[.,]0+$", "$1")
    if filled and all(cell.lower() in ("true", "false") for cell in filled):
        return column.replace({"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"})
    return column
