"""`tdoffline collect`."""

from typing import Any

import click

from tdoffline.cli import acting, options


@click.command()
@acting.env
@acting.env_options
@click.option(
    "--policy",
    metavar="POLICY",
    help="uniform, optimal, a model or a policy file. Default: uniform, or optimal with --epsilon.",
)
@acting.epsilon
@click.option("--steps", type=int, help="How many steps to log. Default: 100,000.")
@click.option("--episodes", type=int, help="How many episodes to log, in place of --steps.")
@acting.max_steps
@acting.gamma
@options.seed
@options.output("The Parquet file to write.", default="dataset.parquet", show_default=True)
@options.overwrite
@options.as_json
def collect(**given: Any) -> None:
    """Follow a policy in an environment, and log every step."""
    from tdoffline.cli.running import run

    run("collect", **given)
