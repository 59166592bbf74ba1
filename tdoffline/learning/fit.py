"""What a replay produces."""

from dataclasses import dataclass

from tdoffline.core.arrays import Floats


@dataclass(frozen=True)
class Fit:
    """A value for each pair of the counts, NaN where the log gives none.

    `policy` is the greedy policy, if the replay found one on its way. `converged` says whether `q`
    is the fixed point.
    """

    q: Floats
    converged: bool
    policy: Floats | None = None
    notes: tuple[str, ...] = ()
