"""`tdoffline solve`."""

from typing import Any

import click

from tdoffline.cli import acting, options


@click.command()
@acting.env
@acting.env_options
@click.option(
    "--policy",
    default="optimal",
    show_default=True,
    metavar="POLICY",
    help="optimal, uniform, a model or a policy file.",
)
@acting.epsilon
@acting.gamma
@options.output("Write the values as a model file.")
@options.overwrite
@options.as_json
def solve(**given: Any) -> None:
    """Exact values of an environment, by dynamic programming."""
    from tdoffline.cli.running import run

    run("solve", **given)
