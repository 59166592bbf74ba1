"""The model file: a model's table, with everything else about it in the footer."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import polars as pl

from tdoffline.core.errors import DataError, TdofflineError
from tdoffline.core.model import Model
from tdoffline.core.scene import Scene
from tdoffline.data.formats import PARQUET, by_name
from tdoffline.data.metadata import MODEL, footer
from tdoffline.data.output import Output, PathLike
from tdoffline.data.sources import open_table

_LAYOUTS = ({"state", "action", "q", "visits", "probability"}, {"state", "value", "visits"})


def model_output(path: PathLike, *, overwrite: bool, inputs: Iterable[object] = ()) -> Output:
    """Claim `path` for a model. An earlier model there may be replaced."""
    return Output.claim(path, overwrite=overwrite, inputs=inputs, replaces=_is_model).as_parquet()


def _is_model(path: Path) -> bool:
    try:
        is_parquet = by_name(path.name)[0] in (PARQUET, None)
        return is_parquet and open_table(path).metadata.get("kind") == MODEL
    except TdofflineError:
        return False


def describe(model: Model) -> dict[str, Any]:
    """Everything about a model, with the fields that a subclass adds. No table fits a footer."""
    facts = {field.name: getattr(model, field.name) for field in dataclasses.fields(model)}
    facts = {**facts.pop("details"), **facts}
    return {name: fact for name, fact in facts.items() if not isinstance(fact, pl.DataFrame)}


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
    table = source.whole().frame.drop(source.partition)
    try:
        del details["format_version"]
        if not any(columns <= set(table.columns) for columns in _LAYOUTS):
            raise KeyError("its columns")
        return Model(
            table=table,
            algo=details.pop("algo"),
            gamma=float(details.pop("gamma")),
            command=details.pop("command"),
            scene=Scene.from_json(details.pop("scene")),
            columns=dict(details.pop("columns")),
            bins=dict(details.pop("bins")),
            notes=tuple(details.pop("notes")),
            details=details,
        )
    except (KeyError, TypeError, ValueError) as error:
        raise DataError(f"{source.name} is a damaged model ({error}). Learn it again.") from error
