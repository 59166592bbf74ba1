"""What every command returns."""

import abc
import dataclasses
import json
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from tdoffline.core.errors import UsageError
from tdoffline.core.model import Model
from tdoffline.data.metadata import to_json
from tdoffline.data.models import describe, model_output, write_model
from tdoffline.data.output import PathLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from rich.console import RenderableType

    from tdoffline.pipeline.lookup import Lookup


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
        from tdoffline.views.markup import as_html

        return as_html(self.__rich__())


@dataclass(frozen=True, kw_only=True)
class ModelResult(Model, Result):
    """A result that is a model, and so can be saved and serve as a policy."""

    def to_polars(self) -> pl.DataFrame:
        return self.table

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the model file. An earlier model is replaced; other files need `overwrite`."""
        write_model(self, model_output(path, overwrite=overwrite))

    def predict(self, states: Any, *, seed: int | None = None, most_likely: bool = False) -> Any:
        """`action, probability, value`: a named tuple for one state, a frame for several.

        `states` is one state, or a list, array, series or frame of them, as they were logged. An
        unknown state gets None. A stochastic policy is sampled, unless `most_likely`. Without a
        `seed`, calls take turns on one stream that starts from seed 0.
        """
        from tdoffline.pipeline.lookup import Sampling

        own = seed is None and not most_likely
        luck = self._luck if own else Sampling(seed or 0, most_likely).luck()
        return self._lookup.predict(states, luck)

    def act(self, states: Any, *, seed: int | None = None, most_likely: bool = False) -> Any:
        """The action for one state, or a series of actions for several. See `predict`."""
        if not self.has_actions:
            raise UsageError(f"{self.algo} learns state values, not actions. Use value_of().")
        answer = self.predict(states, seed=seed, most_likely=most_likely)
        return answer["action"] if isinstance(answer, pl.DataFrame) else answer.action

    def value_of(self, states: Any) -> Any:
        """The value of one state under the policy, or a series of values for several."""
        answer = self.predict(states, most_likely=True)
        return answer["value"] if isinstance(answer, pl.DataFrame) else answer.value

    @cached_property
    def _lookup(self) -> "Lookup":
        from tdoffline.pipeline.lookup import Lookup

        return Lookup(self)

    @cached_property
    def _luck(self) -> "np.random.Generator":
        return np.random.default_rng(0)

    def plot(self, kind: str = "values") -> "Figure":
        """A matplotlib figure of the `values` and policy, the `coverage` or the `curve`."""
        from tdoffline.views.charts import model_chart

        return model_chart(self, kind)

    def __rich__(self) -> "RenderableType":
        from tdoffline.views.model import model_view

        return model_view(self, self._headline())

    def _headline(self) -> list[str]:
        return [f"{self.algo} model, gamma {self.gamma:g}"]

    def _facts(self) -> dict[str, Any]:
        return describe(self)
