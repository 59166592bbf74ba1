"""`tdoffline compact`."""

from typing import Any

import click

from tdoffline.cli import options


@click.command()
@options.data
@click.option("--gamma", type=float, help="The discount to record. Default: the log's, if any.")
@options.columns
@options.bins
@options.output("The Parquet file to write.", required=True)
@options.overwrite
@options.as_json
def compact(data: tuple[str, ...], **given: Any) -> None:
    """Fold a log into weighted rows.

    The result can be compacted again, and mixed with raw logs. It serves the one-step batch methods
    of `learn`, but nothing that needs episodes or the order of rows.
    """
    from tdoffline.cli.running import run

    run("compact", data, **given)
