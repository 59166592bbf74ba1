from typing import Any

import click

from tdoffline.cli import judging, options


@click.command()
@options.data
@click.option(
    "--algo",
    default="q-learning",
    metavar="ALGO",
    help="q-learning (default), td0, sarsa, expected-sarsa, n-step-td, n-step-sarsa, td-lambda, "
    "sarsa-lambda, q-lambda, double-q, double-sarsa, double-expected-sarsa, mc or mc-q.",
)
@options.gamma
@click.option(
    "--alpha", metavar="A", help="Replay row by row with this step size: 0.1, 1/n, 1/n^0.7."
)
@click.option("--epochs", type=int, help="Passes of sequential replay. Default: 1.")
@click.option("--init", type=float, help="Initial value of sequential replay. Default: 0.")
@click.option(
    "--policy", metavar="POLICY", help="For Expected Sarsa: behavior (default), uniform, a file."
)
@click.option("--n", type=int, help="Steps in an n-step return. Default: 4.")
@click.option("--lambda", "lambda_", type=float, help="Decay of traces. Default: 0.9.")
@click.option(
    "--first-visit", is_flag=True, help="Monte Carlo uses each episode's first visit only."
)
@click.option(
    "--unlogged",
    type=click.Choice(["exclude", "allow"]),
    default="exclude",
    help="Whether actions never logged in a state can be chosen there. Default: exclude.",
)
@judging.split
@options.seed
@options.columns
@options.bins
@click.option(
    "--history", type=click.Path(), help="Write the learning curve here (.csv or Parquet)."
)
@click.option("--reference", metavar="MODEL", help="Add the error against this model to the curve.")
@click.option("--cache", metavar="DIR", help="Keep each file's counts here, and read only changes.")
@click.option("--cluster", metavar="ADDRESS", help="Read on Dask: a scheduler's address, or local.")
@options.output("Write the model here.")
@options.overwrite
@options.as_json
def learn(data: tuple[str, ...], history: str | None, **settings: Any) -> None:
    """Replay a log to learn a policy, or to evaluate one.

    DATA is one or more files, folders or patterns, or - for standard input. Without --alpha, the
    log is replayed to its fixed point, which needs no tuning.
    """
    from tdoffline.cli.running import run

    run("learn", data, history=history or False, **settings)
