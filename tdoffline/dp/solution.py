"""What the solvers return, and how they fail."""

from dataclasses import dataclass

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
