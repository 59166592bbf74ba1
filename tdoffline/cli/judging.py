"""Options of the commands that say what a policy is worth."""

import click

level = click.option(
    "--level", type=float, default=0.95, show_default=True, help="Confidence of the intervals."
)
return_range = click.option(
    "--return-range",
    type=(float, float),
    metavar="LOW HIGH",
    help="The worst and best possible returns. Default: what the logged rewards allow.",
)
split = click.option(
    "--split",
    type=float,
    metavar="SHARE",
    help="Hold out this share of the episodes, such as 0.2, chosen by --seed. "
    "learn and improve learn from the rest; evaluate scores on the share.",
)
