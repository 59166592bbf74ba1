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
@click.option("--shards", type=int, help="Write a folder of this many files, each its own run.")
@click.option(
    "--cluster", metavar="ADDRESS", help="Write shards on Dask: a scheduler's address, or local."
)
@options.output("The Parquet file to write.", default="dataset.parquet", show_default=True)
@options.overwrite
@options.as_json
def collect(**given: Any) -> None:
    """Follow a policy in an environment, and log every step."""
    from tdoffline.cli.running import run

    run("collect", **given)
