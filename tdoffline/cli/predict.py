from typing import Any

import click

from tdoffline.cli import options

most_likely = click.option(
    "--most-likely", is_flag=True, help="Take the likeliest action, rather than sample the policy."
)


@click.command()
@click.argument("model", type=click.Path())
@options.data
@options.output(
    "Write the rows here: as CSV if named .csv or .tsv, else as Parquet.", required=True
)
@options.seed
@most_likely
@click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="state=NAME",
    callback=options.assignments,
    help="The state's columns, if they are not named as in the model's log.",
)
@click.option("--prefix", default="policy_", show_default=True, help="Of the new columns' names.")
@options.overwrite
@options.as_json
def predict(model: str, data: tuple[str, ...], **settings: Any) -> None:
    """Add the policy's action and value to each row.

    DATA is whatever `learn` reads, and needs only the state. Every column and the order of rows
    are kept. A state that MODEL does not know gets nulls.
    """
    from tdoffline.cli.running import run

    run("predict", model, data, **settings)
