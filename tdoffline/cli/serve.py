from typing import Any

import click
from click.core import ParameterSource

from tdoffline.cli import options
from tdoffline.cli.improve import improve
from tdoffline.cli.learn import learn
from tdoffline.cli.predict import most_likely


@click.command()
@click.argument("model", type=click.Path(), required=False)
@click.option("--host", default="127.0.0.1", show_default=True, help="Any other needs a token.")
@click.option("--port", type=int, default=8000, show_default=True, help="0 takes a free one.")
@click.option("--token-file", type=click.Path(), help="A file with the token that requests need.")
@click.option(
    "--token", help="The token itself. Others can see a command line: prefer $TDOFFLINE_TOKEN."
)
@options.seed
@most_likely
@options.as_json
@click.option("--watch", metavar="DIR", help="Relearn from this folder when its files change.")
@click.option(
    "--interval", type=float, default=1.0, show_default=True, help="Seconds between looks at it."
)
@click.option("--improve", is_flag=True, help="Relearn by `improve`, rather than by `learn`.")
@click.pass_context
def serve(ctx: click.Context, /, as_json: bool, **settings: Any) -> None:
    """Answer for states over HTTP.

    With --watch, MODEL is optional, and serves until the first model is learned. The options
    after --improve are those of `learn` and `improve`, and say how to relearn.
    """
    from tdoffline.cli.running import run

    given = {
        name: value
        for name, value in settings.items()
        if ctx.get_parameter_source(name) != ParameterSource.DEFAULT
    }
    with run("serve", as_json=as_json, **given) as server:
        server.wait()


def _borrow_options(*commands: click.Command) -> None:
    """All but those that are about files to read and write, or that `serve` has already."""
    taken = {"data", "output", "overwrite", "history", "reference", *(p.name for p in serve.params)}
    for command in commands:
        serve.params += [option for option in command.params if option.name not in taken]
        taken.update(option.name for option in command.params)


_borrow_options(learn, improve)
