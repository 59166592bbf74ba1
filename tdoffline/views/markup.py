"""What a command prints, as HTML for a notebook. Users' labels stay text."""

import html
import io
import itertools
from collections.abc import Iterable

import polars as pl
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from tdoffline.views.text import label, plain, table

# The classes keep MathJax from reading the text between two dollar signs as a formula.
_FRAME = '<div class="tex2jax_ignore mathjax_ignore">{}</div>'
_PREVIEW_ROWS = 10


def clipped(text: str, longest: int) -> str:
    """Printable text of bounded length."""
    shown = plain(text[: longest + 1]).plain
    return shown if len(shown) <= longest else shown[: longest - 1] + "…"


def as_html(*parts: RenderableType) -> str:
    """Lines become paragraphs and tables stay tables, so a view is written once for both."""
    return _FRAME.format("".join(map(_element, parts)))


def preview(rows: pl.LazyFrame) -> Table:
    """The first rows of a table that may be too long to read."""
    first = rows.head(_PREVIEW_ROWS).collect()
    cells = ([c if isinstance(c, float) else label(c) for c in row] for row in first.iter_rows())
    return table(first.columns, cells)


def _element(part: object) -> str:
    if isinstance(part, Group):
        return "".join(map(_element, part.renderables))
    if isinstance(part, Table):
        return _table(part)
    if isinstance(part, str | Text):
        return f'<p style="margin:.3em 0">{_inline(part)}</p>' if part else ""
    printed = io.StringIO()
    Console(file=printed, force_jupyter=False, color_system=None, width=100).print(part)
    return f"<pre>{html.escape(printed.getvalue())}</pre>"


def _inline(part: object) -> str:
    if not isinstance(part, str | Text):
        return _element(part)
    text = html.escape(str(part))
    return f"<b>{text}</b>" if isinstance(part, Text) and "bold" in str(part.style) else text


def _table(source: Table) -> str:
    def row(tag: str, cells: Iterable[object]) -> str:
        aligned = zip(source.columns, cells, strict=True)
        opened = (f'<{tag} style="text-align:{c.justify}">{_inline(cell)}' for c, cell in aligned)
        return f"<tr>{''.join(f'{cell}</{tag}>' for cell in opened)}</tr>"

    head = row("th", (column.header for column in source.columns)) * source.show_header
    body = itertools.zip_longest(*(column.cells for column in source.columns), fillvalue="")
    rows = "".join(row("td", cells) for cells in body)
    return f"<table><thead>{head}</thead><tbody>{rows}</tbody></table>"
