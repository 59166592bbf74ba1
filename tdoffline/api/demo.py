"""`demo`: one textbook experiment, with its figures, its lesson and its plot."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, overload

import polars as pl

from tdoffline.api.demos import contrasts, control, walks, zhao
from tdoffline.api.results import Result
from tdoffline.core.errors import UsageError, check_at_least
from tdoffline.data.output import PathLike
from tdoffline.views.experiment import catalog_view, experiment_view
from tdoffline.views.figures import for_notebooks
from tdoffline.views.panels import Panel
from tdoffline.views.plots import draw, plot_output, write_plot

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from rich.console import RenderableType

_DEMOS = {
    "on-vs-off-policy": (contrasts.on_vs_off_policy, "One log, on-policy and off-policy"),
    "online-vs-offline": (contrasts.online_vs_offline, "The same steps, online and offline"),
    "sarsa": (zhao.sarsa, "Sarsa finds a path (Zhao, figure 7.2)"),
    "q-learning": (zhao.q_learning, "Q-learning finds a path (Zhao, figure 7.3)"),
    "off-policy": (zhao.off_policy, "Q-learning from uniform steps (Zhao, figure 7.4)"),
    "exploration": (zhao.exploration, "Q-learning from narrow behavior (Zhao, figure 7.5)"),
    "n-step-sarsa": (zhao.n_step_sarsa, "Between Sarsa and Monte Carlo (after Zhao, section 7.3)"),
    "random-walk": (walks.random_walk, "TD against Monte Carlo (Sutton and Barto, example 6.2)"),
    "windy": (control.windy, "Sarsa in the windy grid (Sutton and Barto, example 6.5)"),
    "cliff": (control.cliff, "Sarsa against Q-learning (Sutton and Barto, example 6.6)"),
    "max-bias": (control.max_bias, "Maximization bias (Sutton and Barto, figure 6.5)"),
    "n-step-td": (walks.n_step_td, "How many steps to look ahead (Sutton and Barto, figure 7.2)"),
}


@dataclass(frozen=True)
class Catalog(Result):
    """The title of each demo, by name."""

    demos: Mapping[str, str]

    def to_polars(self) -> pl.DataFrame:
        return pl.DataFrame(list(self.demos.items()), ["name", "title"], orient="row")

    def __rich__(self) -> "RenderableType":
        return catalog_view(self.demos)


@dataclass(frozen=True, kw_only=True)
class Experiment(Result):
    """`figures` are what was measured, and `setup` says how. `panels` hold the plotted data."""

    name: str
    title: str
    setup: str
    figures: Mapping[str, float]
    lesson: tuple[str, str]
    path: Path | None
    panels: Sequence[Panel] = field(repr=False)

    def to_polars(self) -> pl.DataFrame:
        return pl.DataFrame(list(self.figures.items()), ["figure", "value"], orient="row")

    def plot(self) -> "Figure":
        """The plot, as a matplotlib figure."""
        return for_notebooks(draw(self.title, self.panels))

    def __rich__(self) -> "RenderableType":
        return experiment_view(self.to_dict())


@overload
def demo(name: None = None) -> Catalog: ...
@overload
def demo(
    name: str, *, seed: int = 0, output: PathLike | None = None, overwrite: bool = False
) -> Experiment: ...
def demo(
    name: str | None = None,
    *,
    seed: int = 0,
    output: PathLike | None = None,
    overwrite: bool = False,
) -> Catalog | Experiment:
    """Run the experiment `name`, and save its plot as `output` if that is given; or list them."""
    if name is None:
        return Catalog({name: title for name, (_, title) in _DEMOS.items()})
    if name not in _DEMOS:
        raise UsageError(f"There is no demo {name!r}. Choose one of {', '.join(_DEMOS)}.")
    check_at_least("--seed", seed, 0)
    target = plot_output(output, overwrite=overwrite) if output else None
    run, title = _DEMOS[name]
    found = run(seed)
    if target:
        write_plot(title, found.panels, target)
    return Experiment(
        name=name,
        title=title,
        setup=found.setup,
        figures={figure: float(value) for figure, value in found.figures.items()},
        lesson=found.lesson,
        path=target.path if target else None,
        panels=found.panels,
    )
