"""`tdoffline demo`."""

from importlib.util import find_spec
from typing import Any

import click

from tdoffline.cli import options


@click.command()
@click.argument("name", required=False)
@options.seed
@options.output("The plot to write: .png, .svg or .pdf. Default: NAME.png.")
@options.overwrite
@options.as_json
def demo(name: str | None, output: str | None, **given: Any) -> None:
    """Run a textbook experiment and plot it. Without NAME, list them."""
    from tdoffline.cli.running import run

    if name and not output:
        if find_spec("matplotlib"):
            output = f"{name}.png"
        else:
            click.echo('For the plot, run in the checkout: pip install ".[plot]"', err=True)
    run("demo", name, output=output, **given)
