"""Users' labels and our numbers as text that is safe to print."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.table import Table
from rich.text import Text

from tdoffline.core.words import number


def plain(text: str, style: str = "") -> Text:
    """Text in which neither markup nor control characters have any effect."""
    return Text("".join(c if c.isprintable() else repr(c)[1:-1] for c in text), style)


def label(value: object, names: Sequence[str] = ()) -> str:
    """A state or action as people read it."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return f"({', '.join(map(label, value))})"
    if isinstance(value, int) and 0 <= value < len(names):
        return names[value]
    return "-" if value is None else str(value)


def table(header: Sequence[str], rows: Iterable[Sequence[str | float | None]]) -> Table:
    """A light table with text to the left and numbers to the right."""
    body = list(rows)
    result = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column, title in enumerate(header):
        is_text = any(isinstance(row[column], str) for row in body)
        result.add_column(plain(title), justify="left" if is_text else "right", overflow="fold")
    for row in body:
        result.add_row(*(plain(cell if isinstance(cell, str) else number(cell)) for cell in row))
    return result
