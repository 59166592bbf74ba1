"""`tdoffline report`."""

from typing import Any

import click

from tdoffline.cli import options


@click.command()
@click.argument("model", type=click.Path())
@click.argument("data", nargs=-1, type=click.Path(allow_dash=True))
@options.columns
@options.output("Write the page here.", default="report.html", show_default=True)
@options.overwrite
@options.as_json
def report(model: str, data: tuple[str, ...], **settings: Any) -> None:
    """Write one HTML page about a model, to read offline or to send.

    With a log as DATA, the page also says what the policy is worth, as evaluate does. The log is
    read with the model's own columns and bins.
    """
    from tdoffline.cli.running import run

    run("report", model, data or None, **settings)
