"""Options of the commands that take an environment."""

import click

from tdoffline.cli.options import assignments

env = click.option(
    "--env",
    default="gridworld",
    show_default=True,
    metavar="ENV",
    help="gridworld, gridworld-episodic, cliff, windy, random-walk, max-bias, random, a map file "
    "(.txt), a table of an MDP, or a Gymnasium id such as FrozenLake-v1.",
)
env_options = click.option(
    "--env-option",
    "env_options",
    multiple=True,
    metavar="NAME=VALUE",
    callback=assignments,
    help="An option of the environment, such as r_forbidden=-10 or is_slippery=false. Repeatable.",
)
epsilon = click.option(
    "--epsilon", type=float, help="The chance of a uniform action in place of the policy's own."
)
max_steps = click.option(
    "--max-steps",
    type=int,
    help="Cut each episode off after this many steps. Default: the environment's limit, if any.",
)
gamma = click.option("--gamma", type=float, help="Discount, 0 to 1. Default: the environment's.")
