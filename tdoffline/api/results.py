"""What every command returns."""

import abc
import dataclasses
import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import polars as pl

from tdoffline.core.model import Model
from tdoffline.data.metadata import to_json
from tdoffline.data.models import describe, model_output, write_model
from tdoffline.data.output import PathLike

if TYPE_CHECKING:
    from rich.console import RenderableType


class Result(abc.ABC):
    """The base of the frozen dataclasses that commands return."""

    @abc.abstractmethod
    def to_polars(self) -> pl.DataFrame:
        """The result as a table."""

    @abc.abstractmethod
    def __rich__(self) -> "RenderableType":
        """What the command prints."""

    def to_dict(self) -> dict[str, Any]:
        """What the command prints with `--json`."""
        return dict(json.loads(to_json(self._facts())))

    def _facts(self) -> dict[str, Any]:
        fields = dataclasses.fields(self)  # type: ignore[arg-type]
        return {field.name: getattr(self, field.name) for field in fields if field.repr}

    def _repr_html_(self) -> str:
        return self.to_polars()._repr_html_()


@dataclass(frozen=True, kw_only=True)
class ModelResult(Model, Result):
    """A result that is a model, and so can be saved and serve as a policy."""

    def to_polars(self) -> pl.DataFrame:
        return self.table

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the model file. An earlier model is replaced; other files need `overwrite`."""
        write_model(self, model_output(path, overwrite=overwrite))

    def __rich__(self) -> "RenderableType":
        from tdoffline.views.model import model_view

        return model_view(self, self._headline())

    def _headline(self) -> list[str]:
        return [f"{self.algo} model, gamma {self.gamma:g}"]

    def _facts(self) -> dict[str, Any]:
        return describe(self)
