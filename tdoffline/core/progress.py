"""Progress of long jobs. The library is silent; the command line installs a display."""

import contextlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

Advance = Callable[[int], None]
Display = Callable[[str, int | None], AbstractContextManager[Advance]]


@contextlib.contextmanager
def _silent(label: str, total: int | None) -> Iterator[Advance]:
    yield lambda done: None


_display: Display = _silent


def show_progress_with(display: Display) -> None:
    """Send all later progress to `display`."""
    global _display
    _display = display


def progress(label: str, total: int | None = None) -> AbstractContextManager[Advance]:
    """A job of `total` units. Call what this yields with each number of units done."""
    return _display(label, total)
