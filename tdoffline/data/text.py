"""Delimited text as people save and type it: find the header and the separator, keep the cells."""

import csv
import functools
import itertools
import re
from collections.abc import Collection, Sequence
from pathlib import Path

import polars as pl

from tdoffline.core.errors import DataError
from tdoffline.data import lines
from tdoffline.data.columns import distinct, name_key
from tdoffline.data.table import OVERFLOW, Table

_SEPARATORS = ",;\t|"
_SAMPLE_BYTES = 1 << 14
MOST_TITLE_LINES = 50
_SAMPLE_ROWS = 50


def open_text(path: Path, name: str, known: Collection[str]) -> Table:
    """Every cell stays text. `known` holds the keys of names that a header may have."""
    end, top = _first_lines(path, name)
    at, separator = _find_header(top, known)
    header = _cells(top[at].lstrip("#"), separator)
    if not any(cell.strip() for cell in header):
        raise DataError(f"{name} is empty.")
    names = distinct(cell.strip().strip('"') for cell in header)
    body = [line for line in top[at + 1 :] if line.strip(f' \t"{separator}')][:_SAMPLE_ROWS]
    rows = [_cells(line, separator) for line in body]
    if all(len(row) >= len(names) for row in rows[:-1]):
        _refuse_cut_off_end(path, name, end, separator, len(names))

    frame = pl.scan_csv(
        path,
        has_header=False,
        skip_lines=at + 1,
        separator=separator,
        eol_char=end.decode(),
        schema=dict.fromkeys([*names, OVERFLOW], pl.String),
        null_values=[""],
        missing_columns="insert",
        extra_columns="ignore",
        truncate_ragged_lines=True,
        raise_if_empty=False,
        glob=False,
    )
    if _is_padded(top[at], body, separator):
        cell = pl.all().str.strip_chars().str.replace(r'^"(.*)"$', "$1")
        frame = frame.with_columns(pl.when(cell != "").then(cell))
        rows = [[cell.strip().strip('"') for cell in row] for row in rows]
    return Table(
        name,
        frame,
        first_line=at + 2,
        separator=separator,
        sample=dict(zip(names, itertools.zip_longest(*rows, fillvalue=""), strict=False)),
        diagnose=functools.partial(_refuse_bad_line, path, name, at, separator),
    )


def _first_lines(path: Path, name: str) -> tuple[bytes, list[str]]:
    """The line end, and enough lines for a title, the header and a sample."""
    count = MOST_TITLE_LINES + _SAMPLE_ROWS
    with path.open("rb") as file:
        start = file.read(_SAMPLE_BYTES)
        end = b"\r" if b"\r" in start[:-1] and b"\n" not in start else b"\n"
        if start.count(end) < count:
            start += file.read(lines.LONGEST)
        top = start.split(end, count)
        if len(top) > count or (len(top) > 1 and file.read(1)):
            top.pop()
    lines.check_lengths(path, name, end)
    return end, [lines.decoded(line, name, n).rstrip("\r") for n, line in enumerate(top, 1)]


def _cells(line: str, separator: str) -> list[str]:
    if '"' not in line:
        return line.split(separator)
    try:
        return next(csv.reader([line], delimiter=separator), [])
    except csv.Error:
        return line.split(separator)


def header_score(cells: Sequence[str], known: Collection[str]) -> tuple[int, bool, bool, int]:
    """How much a row looks like the header. Names as short as `a` may well be labels."""
    keys = {name_key(cell).strip('"#') for cell in cells} - {""}
    recognized = [key for key in keys if key in known]
    telling = sum(len(key) > 2 for key in recognized)
    return telling * (telling > 1), len(keys) > 1, bool(recognized), len(cells)


def _find_header(top: Sequence[str], known: Collection[str]) -> tuple[int, str]:
    """The first line that looks most like a header, and its separator."""
    best, found = header_score([], known), (0, ",")
    for at, line in enumerate(top[:MOST_TITLE_LINES]):
        for separator in filter(line.__contains__, _SEPARATORS):
            score = header_score(_cells(line, separator), known)
            if score > best:
                best, found = score, (at, separator)
        if best[0] > 3:
            break
    return found


def _is_padded(header: str, rows: Sequence[str], separator: str) -> bool:
    """Whether spaces are layout: they stand beside every separator, or beside some in every line.

    Otherwise they belong to the labels.
    """
    mark = re.escape(separator)
    bare = [re.sub(r'"[^"]*"', "x", line) for line in (header, *rows)]
    some = re.compile(rf" {mark}|{mark} ")
    tight = re.compile(rf"[^ ]{mark}[^ {mark}]")
    everywhere = not any(map(tight.search, bare[1:])) and any(map(some.search, bare[1:]))
    return everywhere or all(map(some.search, bare))


def _refuse_cut_off_end(path: Path, name: str, end: bytes, separator: str, fields: int) -> None:
    """Missing last cells would otherwise pass for empty ones, such as a terminal next state."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _SAMPLE_BYTES))
        _, whole, tail = file.read().rpartition(end)
    last = tail.decode(errors="replace").strip("\r")
    if (
        whole
        and last.strip()
        and last.count('"') % 2 == 0
        and len(_cells(last, separator)) < fields
    ):
        raise DataError(
            f"{name}: its last line, {last[:60]!r}, has fewer fields than the header. "
            "Is the file cut short? Complete the line, or remove it."
        )


def _refuse_bad_line(path: Path, name: str, header: int, separator: str) -> None:
    """Find the line that Polars could not read."""
    mark = re.escape(separator)
    cell = rf'(?:"(?:[^"]|"")*+"|[^"{mark}]*+)'
    whole = re.compile(rf"{cell}(?:{mark}{cell})*+\r?\n?")
    unfinished = re.compile(rf'(?:{cell}{mark})*+"(?:[^"]|"")*+')
    opened = None
    with path.open("rb") as file:
        for number, raw in itertools.islice(enumerate(file, 1), header + 1, None):
            line = '"' * bool(opened) + lines.decoded(raw, name, number)
            if '"' not in line or whole.fullmatch(line):
                opened = None
                continue
            opened = opened or number
            if not unfinished.fullmatch(line):
                break
    if opened:
        raise DataError(
            f"{name}, line {opened:,}, has a stray or unclosed quote. Is the file cut short? "
            'Put the whole value in quotes, and write a quote inside it as "".'
        )
