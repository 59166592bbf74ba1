"""`tdoffline improve`."""

from typing import Any

import click

from tdoffline.cli import judging, options


@click.command()
@options.data
@click.option(
    "--method",
    default="shrinkage",
    metavar="METHOD",
    help="shrinkage (default), or for comparison spibb or pessimistic.",
)
@click.option("--min-count", type=int, help="For spibb: the rows that a pair needs. Default: 10.")
@click.option(
    "--penalty",
    type=float,
    help="For pessimistic: standard errors taken off each reward. Default: 1.",
)
@options.gamma
@judging.level
@judging.return_range
@judging.split
@options.seed
@options.columns
@options.bins
@options.output("Write the model here.")
@options.overwrite
@options.as_json
def improve(data: tuple[str, ...], **settings: Any) -> None:
    """The best policy that a log can support, and what it gains."""
    from tdoffline.cli.running import run

    run("improve", data, **settings)
