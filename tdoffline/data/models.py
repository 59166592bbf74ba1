"""The model file: a model's table, with everything else about it in the footer."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import polars as pl

from tdoffline.core.errors import DataError
from tdoffline.core.model import Model
from tdoffline.core.scene import Scene
from tdoffline.data.metadata import MODEL, footer, read_footer
from tdoffline.data.output import Output, PathLike
from tdoffline.data.sources import open_table


def model_output(path: PathLike, *, overwrite: bool, inputs: Iterable[object] = ()) -> Output:
    """Claim `path` for a model. An earlier model there may be replaced."""
    return Output.claim(path, overwrite=overwrite, inputs=inputs, replaces=_is_model).as_parquet()


def _is_model(path: Path) -> bool:
    try:
        return read_footer(path, str(path)).get("kind") == MODEL
    except (DataError, OSError, pl.exceptions.PolarsError):
        return False


def describe(model: Model) -> dict[str, Any]:
    """Everything about a model but its table, including the fields that a subclass adds."""
    names = (f.name for f in dataclasses.fields(model) if f.name not in ("table", "details"))
    return {**model.details, **{name: getattr(model, name) for name in names}}


def write_model(model: Model, output: Output) -> None:
    with output.writing() as path:
        model.table.write_parquet(
            path, compression="lz4", metadata=footer(MODEL, **describe(model))
        )


def read_model(path: PathLike) -> Model:
    source = open_table(path)
    details = dict(source.metadata)
    if details.pop("kind", None) != MODEL:
        raise DataError(f"{source.name} is not a model. `tdoffline learn DATA -o MODEL` makes one.")
    del details["format_version"]
    return Model(
        table=source.whole().frame,
        algo=details.pop("algo"),
        gamma=details.pop("gamma"),
        command=details.pop("command"),
        scene=Scene.from_json(details.pop("scene")),
        columns=details.pop("columns"),
        bins=details.pop("bins"),
        notes=tuple(details.pop("notes")),
        details=details,
    )
