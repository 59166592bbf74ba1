"""What the solvers return, and how exact it is, and how they fail."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from tdoffline.core.arrays import Floats
from tdoffline.core.errors import DataError

TOLERANCE = 1e-9


@dataclass(frozen=True)
class Solution:
    """Values at the fixed point, NaN where there is none. `error` bounds their distance from it."""

    q: Floats
    value: Floats
    policy: Floats
    sweeps: int
    error: float


class EndlessReward(DataError):
    """At gamma 1, a cycle through `state` gains reward for ever. `label` names it for the user."""

    def __init__(self, state: int, label: object = None) -> None:
        super().__init__(
            f"State {state if label is None else label!r} lies on a cycle that gains reward for "
            "ever, so its value at gamma 1 is infinite. Use a --gamma below 1, or mark the rows "
            "that end an episode as terminated."
        )
        self.state = state


@contextlib.contextmanager
def naming_states(label_of: Callable[[int], object]) -> Iterator[None]:
    """Solvers know states by id. Make their error name the state as the user knows it."""
    try:
        yield
    except EndlessReward as cycle:
        raise EndlessReward(cycle.state, label_of(cycle.state)) from None


class NotConverged(DataError):
    """The fixed point is beyond the reach of floating point, or of a bounded amount of work."""

    def __init__(self) -> None:
        super().__init__(
            f"The values could not be found to within {TOLERANCE:g} of their size: episodes last "
            "too long, or rewards are too large. Use a smaller --gamma, or rescale the rewards."
        )


def scale(values: Floats) -> float:
    """The size below which a value's error is judged absolutely, not relative to itself.

    It is 1 for ordinary values, and follows them where all are tiny or most are huge. One huge
    penalty does not move it.
    """
    size = np.abs(values[np.isfinite(values)])
    if not size.any():
        return float(np.finfo(float).tiny)
    sample = np.sort(size[:: len(size) // 1000 + 1])
    return float(max(sample[len(sample) // 2] / 1000, min(1.0, size.max())))


def magnitude(values: Floats) -> Floats:
    """What each value's error is measured against."""
    return np.abs(values) + scale(values)


def require_accuracy(values: Floats, error: float, tolerance: float = TOLERANCE) -> None:
    """Refuse values that overflowed, or whose error is not small beside the largest of them."""
    if not error <= tolerance * np.abs(values).max(initial=0.0) < np.inf:
        raise NotConverged
