"""`serve`: answer for states over HTTP, and relearn when files land."""

import contextlib
import functools
import inspect
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import polars as pl

import tdoffline
from tdoffline.api.results import Result
from tdoffline.core.errors import DataError, UsageError, import_extra
from tdoffline.core.files import Scratch
from tdoffline.core.model import Model
from tdoffline.data.models import read_model
from tdoffline.data.output import PathLike
from tdoffline.pipeline.access import token_for
from tdoffline.pipeline.lookup import Sampling
from tdoffline.pipeline.service import Service
from tdoffline.pipeline.watch import Relearn, Watcher

if TYPE_CHECKING:
    from rich.console import RenderableType

    from tdoffline.pipeline.server import Running


@dataclass(frozen=True, kw_only=True)
class Server(Result):
    """A server that runs in the background until `stop`, or until a `with` block ends.

    `model` is the id of the model that it started with, if it had one.
    """

    url: str
    host: str
    port: int
    model: str | None
    watching: str | None
    needs_token: bool
    running: "Running" = field(repr=False)

    def wait(self) -> None:
        """Block until the server is stopped."""
        self.running.wait()

    def stop(self) -> None:
        """Finish what is under way, and free the port."""
        self.running.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    def to_polars(self) -> pl.DataFrame:
        return pl.DataFrame([self.to_dict()])

    def __rich__(self) -> "RenderableType":
        from tdoffline.views.applying import server_view

        return server_view(self.to_dict())


def serve(
    model: PathLike | Model | None = None,
    *,
    watch: PathLike | None = None,
    improve: bool = False,
    interval: float = 1.0,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
    token_file: PathLike | None = None,
    seed: int = 0,
    most_likely: bool = False,
    **learning: Any,
) -> Server:
    """Start a server in the background, and return once it answers.

    The options are those of `tdoffline serve`. `learning` holds those of `learn`, or of `improve`.
    """
    token = token_for(host, token, token_file)
    if not 0 <= port <= 65535:
        raise UsageError(f"--port must be from 0 to 65535, not {port}.")
    if not 0 < interval <= 86400:
        raise UsageError(f"--interval must be above 0 and at most 86400 seconds, not {interval}.")
    if watch is None and model is None:
        raise UsageError("Give a MODEL to serve, or --watch DIR to learn one.")
    if watch is None and (improve or learning):
        raise UsageError(
            f"{_flag(next(iter(learning), 'improve'))} is for relearning. Add --watch."
        )
    for module in ("fastapi", "uvicorn", "httptools", "prometheus_client"):
        import_extra(module, "serve")
    from tdoffline.pipeline.routes import application
    from tdoffline.pipeline.server import Running, bind

    service = Service(Sampling(seed, most_likely).luck())
    if model is not None:
        service.swap(model if isinstance(model, Model) else read_model(model))
    watcher = None
    if watch is not None:
        folder = Path(watch).expanduser()
        relearn = _relearning(folder, "improve" if improve else "learn", {**learning, "seed": seed})
        watcher = Watcher(folder, relearn, service)
    with contextlib.ExitStack() as unless_started:
        listener = unless_started.enter_context(bind(host, port))
        if watcher and model is None:
            watcher.look()
        running = Running(application(service, token), listener)
        unless_started.pop_all()
    if watcher:
        running.alongside(functools.partial(watcher.run, interval))
    return Server(
        url=running.url,
        host=host,
        port=listener.getsockname()[1],
        model=service.served.id if service.served else None,
        watching=None if watch is None else str(watch),
        needs_token=token is not None,
        running=running,
    )


def _relearning(folder: Path, command: str, options: dict[str, Any]) -> Relearn:
    """`command` with `options`, which are checked now and not when the first file lands."""
    if not folder.is_dir():
        raise UsageError("--watch needs a folder that exists on this machine.")
    function = getattr(tdoffline, command)
    accepted = inspect.signature(function).parameters
    if foreign := sorted(options.keys() - accepted.keys()):
        raise UsageError(f"{_flag(foreign[0])} is not an option of {command}.")
    scratch = Scratch()
    with contextlib.suppress(DataError):
        function(scratch.folder, **options)  # The folder is empty, so this only checks them.

    def relearn(files: list[Path]) -> Model:
        cache = {"cache": scratch.folder} if "cache" in accepted else {}
        model: Model = function(files, **cache | options)
        return model

    return relearn


def _flag(name: str) -> str:
    return "--" + name.strip("_").replace("_", "-").replace("columns", "column")
