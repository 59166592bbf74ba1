"""Excel workbooks. A sheet is read as the text that it would be saved as, with every digit."""

import dataclasses
from collections.abc import Collection
from pathlib import Path
from typing import Any

import polars as pl

from tdoffline.core.errors import DataError, import_extra
from tdoffline.core.files import Scratch
from tdoffline.data.listing import note_skipped
from tdoffline.data.table import Table
from tdoffline.data.text import MOST_TITLE_LINES, header_score, open_text


def open_workbook(path: Path, name: str, known: Collection[str]) -> Table:
    """The first of the sheets that have the most telling header."""
    fastexcel = import_extra("fastexcel", "xlsx")
    try:
        book = fastexcel.read_excel(path.read_bytes())
        sheets = {title: _cells(book, title, "string") for title in book.sheet_names}
        sheets = {title: cells for title, cells in sheets.items() if len(cells)}
        if not sheets:
            raise DataError(f"{name} is empty.")
        title = max(sheets, key=lambda title: _score(sheets[title], known))
        numbers = _cells(book, title, "float")
    except fastexcel.FastExcelError as error:
        cause = str(error).partition("\n")[0]
        raise DataError(f"Could not read {name}: {cause}. Is it damaged?") from error
    others = [other for other in sheets if other != title]
    note_skipped(others, f"of the sheets in {name}, only {title!r} is read")

    spool = Scratch()
    text = spool.folder / "sheet"
    cells = pl.DataFrame(map(_exact, sheets[title], numbers))
    cells.write_csv(text, include_header=False, quote_style="non_numeric")
    return dataclasses.replace(open_text(text, name, known), spool=spool)


def _cells(book: Any, title: str, dtype: str) -> pl.DataFrame:
    return pl.DataFrame(book.load_sheet(title, header_row=None, skip_rows=0, dtypes=dtype))


def _score(cells: pl.DataFrame, known: Collection[str]) -> tuple[int, ...]:
    rows = cells.head(MOST_TITLE_LINES).fill_null("").rows()
    return max(header_score(row, known)[:3] for row in rows)


def _exact(text: pl.Series, number: pl.Series) -> pl.Series:
    """The reader rounds a number that it turns into text."""
    rounded = (text.cast(pl.Float64, strict=False) != number).fill_null(False)
    return number.cast(pl.String).zip_with(rounded, text)
