"""What a plot shows, as data. Drawing it is left to `plots`, which alone needs matplotlib."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import polars as pl

from tdoffline.core.arrays import Array
from tdoffline.core.model import Model
from tdoffline.core.scene import Scene

_MOST_POINTS = 1000


@dataclass(frozen=True)
class Curves:
    """`lines` maps a label to its x and y. `levels` are labelled horizontal marks.

    `dashed` names the lines to dash. `axes` holds settings of matplotlib's, such as `ylim`.
    """

    title: str
    x_label: str
    y_label: str
    lines: Mapping[str, tuple[Array, Array]]
    levels: Mapping[str, float] = field(default_factory=dict)
    dashed: tuple[str, ...] = ()
    axes: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class GridMap:
    """A grid, with any of: a model's values and arrows, labelled `paths`, and one long `trail`.

    Paths and the trail are sequences of states.
    """

    title: str
    scene: Scene
    model: Model | None = None
    arrows: bool = True
    paths: Mapping[str, Array] = field(default_factory=dict)
    trail: Array | None = None


Panel = Curves | GridMap


def outline(history: pl.DataFrame, points: int) -> pl.DataFrame:
    """The mean `episode, steps, reward` in at most `points` blocks of episodes."""
    block = pl.int_range(pl.len()) // -(-len(history) // points)
    return history.group_by(block=block, maintain_order=True).mean()["episode", "steps", "reward"]


def episode_curves(history: pl.DataFrame) -> list[Panel]:
    """The `reward` and the `steps` of each `episode`, from a run's history or its `outline`."""
    means = outline(history, _MOST_POINTS)
    x = means["episode"].to_numpy() + 1
    block = round(2 * x[0] - 1)  # The first point is the middle of the episodes 1 to `block`.
    x_label = f"Episode (means of {block:,})" if block > 1 else "Episode"
    reward, steps = ({column: (x, means[column].to_numpy())} for column in ("reward", "steps"))
    return [
        Curves("Reward per episode", x_label, "Total reward", reward),
        Curves("Episode length", x_label, "Steps", steps),
    ]
