from typing import Any

import click

from tdoffline.cli import options


@click.command()
@options.data
@options.columns
@options.bins
@options.gamma
@click.option("--strict", is_flag=True, help="Exit with status 1 if the log has a fault.")
@options.as_json
def inspect(data: tuple[str, ...], strict: bool, **settings: Any) -> None:
    """Show what a log holds and covers, and what is wrong with it.

    DATA is one or more files, folders or patterns, or - for standard input.
    """
    from tdoffline.cli.running import run

    found = run("inspect", data, **settings)
    if strict and found.faults:
        kinds = ", ".join(finding.kind for finding in found.findings if finding.fault)
        raise click.ClickException(f"The log has faults: {kinds}.")
