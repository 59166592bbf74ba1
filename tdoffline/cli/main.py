"""The `tdoffline` command. Help imports nothing but click; a command imports what it runs."""

import gc
import importlib
import os
import signal
import sys
from typing import Any

import click

from tdoffline.core.errors import TdofflineError, UsageError

COMMANDS = (
    "collect",
    "learn",
    "inspect",
    "solve",
    "online",
    "demo",
    "evaluate",
    "improve",
    "predict",
    "compact",
    "report",
    "serve",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = importlib.import_module(f"tdoffline.cli.{cmd_name}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # Click leaves quietly.
        except (TdofflineError, OSError, MemoryError) as error:
            message = "".join(c if c.isprintable() or c == "\n" else " " for c in str(error))
            failure = click.UsageError if isinstance(error, UsageError) else click.ClickException
            raise failure(message or "Out of memory.") from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tdoffline")
def cli() -> None:
    """Tabular reinforcement learning from logs.

    Start with `tdoffline collect`, then `tdoffline learn dataset.parquet`.
    """


def main() -> None:
    """The entry point: process-wide settings that a library must not make, then the command."""
    gc.disable()  # Until `running.run` has imported the command.
    # Unwinding, as Ctrl-C does, is what removes half-written output.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    # Idle BLAS threads spin at start-up, on the cores that decoding needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if threads := os.environ.get("TDOFFLINE_THREADS"):
        os.environ.setdefault("POLARS_MAX_THREADS", threads)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    cli()
