"""Running a command: the result on standard output, progress and notes on standard error."""

import contextlib
import json
import logging
import sys
from collections.abc import Iterator
from typing import Any

import click
from rich.console import Console

import tdoffline
from tdoffline.cli.memory import settle_memory
from tdoffline.core.progress import Advance, show_progress_with


def run(name: str, *args: Any, as_json: bool, **options: Any) -> Any:
    """Call `tdoffline.<name>`, print its result and return it."""
    logger = logging.getLogger("tdoffline")
    logger.handlers = [logging.StreamHandler()]
    logger.setLevel(logging.INFO)
    if sys.stderr.isatty():
        show_progress_with(_progress_bar)
    function = getattr(tdoffline, name)
    settle_memory()
    result = function(*args, **options)
    if as_json:
        click.echo(json.dumps(result.to_dict()))
    else:
        Console(highlight=False, width=None if sys.stdout.isatty() else 200).print(result)
    return result


@contextlib.contextmanager
def _progress_bar(label: str, total: int | None) -> Iterator[Advance]:
    from rich.progress import Progress, TextColumn

    columns = (*Progress.get_default_columns(), TextColumn("{task.completed:,.0f}"))
    with Progress(*columns, console=Console(stderr=True), transient=True) as display:
        task = display.add_task(label, total=total)
        yield lambda done: display.advance(task, done)
