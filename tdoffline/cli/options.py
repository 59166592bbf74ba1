"""Options that several commands share. Their names match the arguments of the Python API."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])


def assignments(
    ctx: click.Context, param: click.Parameter, given: tuple[str, ...]
) -> dict[str, str]:
    """Parse a repeatable NAME=VALUE option."""
    parsed = {}
    for assignment in given:
        name, _, value = assignment.partition("=")
        if not value or name in parsed:
            raise click.BadParameter(f"write {param.metavar}, once for each, not {assignment!r}.")
        parsed[name] = value
    return parsed


data = click.argument("data", nargs=-1, required=True, type=click.Path(allow_dash=True))
columns = click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="ROLE=NAME",
    callback=assignments,
    help="Which column plays a role, such as reward=profit. state=a,b joins columns. Repeatable.",
)
bins = click.option(
    "--bins",
    multiple=True,
    metavar="COLUMN=N",
    callback=assignments,
    help="Cut a continuous column into N bins, or at edges: speed=-1,0,1. Repeatable.",
)
gamma = click.option(
    "--gamma",
    type=float,
    help="Discount, 0 to 1. Default: the dataset's or the environment's, else 0.99.",
)
seed = click.option("--seed", type=int, default=0, show_default=True, help="Random seed.")
overwrite = click.option("--overwrite", is_flag=True, help="Replace an existing file.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


def output(help: str, **settings: Any) -> Callable[[F], F]:
    return click.option("-o", "--output", type=click.Path(), help=help, **settings)
