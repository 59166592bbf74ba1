"""What a file remembers of its environment, for display. Learning never looks at it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Scene:
    """Names for integer ids, and the map of a grid.

    The cell `grid[row][column]` is the state `row * width + column`: `#` is forbidden, `T` the
    target, `S` a start, `C` a cliff, `H` a hole and `.` plain.
    """

    name: str
    action_names: tuple[str, ...] = ()
    state_names: tuple[str, ...] = ()
    grid: tuple[str, ...] = ()

    @classmethod
    def from_json(cls, stored: Mapping[str, Any] | None) -> "Scene | None":
        if not stored:
            return None
        parts = (tuple(stored.get(part, ())) for part in ("action_names", "state_names", "grid"))
        return cls(stored["name"], *parts)
