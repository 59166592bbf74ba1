"""A model's charts, for `.plot()` and for the report alike."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from tdoffline.core.arrays import Array
from tdoffline.core.errors import UsageError
from tdoffline.core.model import Model
from tdoffline.core.scene import Scene
from tdoffline.data.metadata import to_json
from tdoffline.data.models import describe
from tdoffline.learning.coverage import RARE, Coverage
from tdoffline.views import figures
from tdoffline.views.gridmap import grid_map, has_arrows, is_on_grid
from tdoffline.views.markup import clipped
from tdoffline.views.panels import Curves, Panel, episode_curves
from tdoffline.views.plots import draw
from tdoffline.views.text import label

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_BARS = 30
_BANDS = {
    "never": 0,
    f"1 to {RARE - 1}": np.finfo(float).tiny,
    f"{RARE} to 19": RARE,
    "20 to 99": 20,
    "100 to 999": 100,
    "1,000 or more": 1000,
}
_BAND_COLORS = (figures.GRAY, figures.ORANGE, *[figures.BLUE] * (len(_BANDS) - 2))
_ERRORS = {"td_error": "Mean absolute TD error", "rmse": "RMSE against the reference"}


def model_chart(model: Model, kind: str) -> "Figure":
    """The chart named `kind`, or an error that says why the model has none."""
    charts: Mapping[str, Callable[[Model], Figure | None]] = {
        "values": values_chart,
        "coverage": coverage_chart,
        "curve": curve_chart,
    }
    if kind not in charts:
        raise UsageError(f"Plot values, coverage or curve, not {kind!r}.")
    figure = charts[kind](model)
    if figure is None and kind == "coverage":
        raise UsageError("This model was not learned from steps, so it has no coverage.")
    if figure is None:
        raise UsageError("This model has no learning curve. learn(..., history=True) keeps one.")
    return figure


def values_chart(model: Model, states: pl.DataFrame | None = None) -> "Figure":
    """A map of a grid, a bar for each of a few states, or else a histogram of the values.

    `states` is the model's `by_state`, if that is at hand.
    """
    kind = "Fitted" if has_visits(model) else "Exact"
    if is_on_grid(model):
        return grid_map(f"{kind} values{' and the policy' * has_arrows(model)}", model)
    states = (model.by_state() if states is None else states).filter(pl.col("value").is_finite())
    if not 0 < len(states) <= _MOST_BARS:
        title, values = f"{kind} values of {len(states):,} states", states["value"].to_numpy()
        return figures.histogram(title, values, x_label="Value", y_label="States")
    scene = model.scene or Scene("")
    states = states.sort("value", descending=True, maintain_order=True)
    names = [label(state, scene.state_names) for state in states["state"].to_list()]
    if model.has_actions:
        actions = (label(action, scene.action_names) for action in states["action"].to_list())
        names = [f"{clipped(s, 12)} → {a}" for s, a in zip(names, actions, strict=True)]
    title = f"{kind} value of each state"
    return figures.bars(title, names, states["value"].to_list(), unit="Value")


def has_visits(model: Model) -> bool:
    """Whether the model was learned from steps, and not solved."""
    return bool(model.table["visits"].sum())


def coverage_chart(model: Model) -> "Figure | None":
    """How often each of the model's entries was logged."""
    if not has_visits(model):
        return None
    table = model.table
    if not model.has_actions:
        return visits_chart("Times a state was logged", table["visits"].to_numpy(), "States")
    return pairs_chart(table)


def pairs_chart(table: pl.DataFrame) -> "Figure":
    """For `state, action, visits`. Any other pair of these states and actions was never logged."""
    absent = table["state"].n_unique() * table["action"].n_unique() - len(table)
    title = "Times a pair was logged"
    return visits_chart(title, table["visits"].to_numpy(), "State-action pairs", absent)


def visits_chart(title: str, visits: Array, unit: str, absent: int = 0) -> "Figure":
    """How many of `visits` fall in each band. `absent` entries count as never logged."""
    counts = np.histogram(visits, [*_BANDS.values(), np.inf])[0].tolist()
    counts[0] += absent
    return figures.bars(title, list(_BANDS), counts, unit=unit, colors=_BAND_COLORS)


def totals_chart(coverage: Coverage) -> "Figure":
    """The coverage of a log of which only the totals were kept."""
    logged, rare = coverage.pairs, coverage.rare_pairs
    counts = [max(coverage.states * coverage.actions - logged, 0), rare, logged - rare]
    bands, colors = [*list(_BANDS)[:2], f"{RARE} or more"], _BAND_COLORS[:3]
    entry, unit = ("pair", "State-action pairs") if coverage.actions > 1 else ("state", "States")
    return figures.bars(f"Times a {entry} was logged", bands, counts, unit=unit, colors=colors)


def curve_chart(model: Model) -> "Figure | None":
    """The errors during replay, or the episodes of an online run, if the model kept them."""
    points = pl.read_json(
        to_json(describe(model).get("curve") or []).encode(), infer_schema_length=None
    )
    if "reward" in points:
        return curves_chart(episode_curves(points))
    lines = {}
    for column, name in _ERRORS.items():
        if column in points and len(known := points.drop_nulls(column)):
            lines[name] = known["replayed"].to_numpy(), known[column].to_numpy()
    if not lines:
        return None
    errors = np.concatenate([y for _, y in lines.values()])
    wide = (errors > 0).any() and errors.max() > 30 * errors[errors > 0].min()
    unit = next(iter(lines)) if len(lines) == 1 else "Error"
    scale = {"yscale": "log" if wide else "linear"}
    return curves_chart([Curves("Error during replay", "Rows replayed", unit, lines, axes=scale)])


def curves_chart(panels: Sequence[Panel]) -> "Figure":
    """Panels of curves side by side, at the size of the other charts."""
    figure = draw("", panels)
    from matplotlib.ticker import EngFormatter

    figure.set_size_inches(figures.WIDTH * len(panels), 3.1)
    for axes in figure.axes:
        axes.locator_params("x", nbins=4)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return figures.for_notebooks(figure)
