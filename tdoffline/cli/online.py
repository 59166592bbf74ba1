"""`tdoffline online`."""

from typing import Any

import click

from tdoffline.cli import acting, options


@click.command()
@acting.env
@acting.env_options
@click.option(
    "--algo",
    default="q-learning",
    show_default=True,
    metavar="ALGO",
    help="Any method of `learn`, such as sarsa, expected-sarsa, n-step-sarsa, double-q or mc-q.",
)
@click.option(
    "--epsilon",
    metavar="E",
    help="The chance of exploring: 0.1 (the default), or 1/n^0.5 in a state visited n times.",
)
@click.option(
    "--policy",
    metavar="POLICY",
    help="Keep to this policy, and improve none: uniform, optimal, a model or a policy file.",
)
@click.option(
    "--alpha", default="0.1", show_default=True, metavar="A", help="Step size: 0.1, 1/n, 1/n^0.7."
)
@click.option("--init", type=float, default=0.0, help="Initial value. Default: 0.")
@click.option("--n", type=int, help="Steps in an n-step return. Default: 4.")
@click.option("--lambda", "lambda_", type=float, help="Decay of traces. Default: 0.9.")
@click.option("--first-visit", is_flag=True, help="First-visit Monte Carlo, not every-visit.")
@click.option("--episodes", type=int, help="Episodes to run. Default: 500.")
@click.option("--steps", type=int, help="Steps to run. Default for a continuing task: 100,000.")
@acting.max_steps
@acting.gamma
@options.seed
@options.output("Write the model here.")
@click.option("--log", type=click.Path(), help="Write every step here, as `collect` does.")
@click.option(
    "--history", type=click.Path(), help="Write each episode's reward and length (.csv or Parquet)."
)
@click.option("--plot", type=click.Path(), help="Draw them here (.png, .svg or .pdf).")
@options.overwrite
@options.as_json
def online(**given: Any) -> None:
    """Learn while acting in an environment, for comparison."""
    from tdoffline.cli.running import run

    run("online", **given)
