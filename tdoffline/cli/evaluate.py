"""`tdoffline evaluate`."""

from typing import Any

import click

from tdoffline.cli import judging, options


@click.command()
@options.data
@click.option(
    "--policy",
    multiple=True,
    required=True,
    metavar="POLICY",
    help="behavior, uniform, a model or a policy file. Repeat it to compare several.",
)
@options.gamma
@judging.level
@click.option(
    "--all-estimators",
    is_flag=True,
    help="Also show importance sampling, doubly robust and the other estimators.",
)
@judging.return_range
@judging.split
@options.seed
@click.option(
    "--independent",
    is_flag=True,
    help="Where the counts cannot tell, trust that the model was learned from another log.",
)
@options.columns
@options.bins
@options.as_json
def evaluate(data: tuple[str, ...], **settings: Any) -> None:
    """What a policy is worth, with an interval.

    A model that was learned from DATA is not scored on it, which would flatter it: its learning
    procedure is cross-fitted instead.
    """
    from tdoffline.cli.running import run

    run("evaluate", data, **settings)
