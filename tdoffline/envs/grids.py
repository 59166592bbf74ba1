"""Grid worlds, drawn as text. The cell in row y and column x is the state `y * width + x`."""

import itertools
import logging
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tdoffline.core.errors import DataError
from tdoffline.core.scene import Scene
from tdoffline.envs.environment import Environment, Outcomes, evenly, numbered

MOVES = {"up": (-1, 0), "right": (0, 1), "down": (1, 0), "left": (0, -1), "stay": (0, 0)}
LEGEND = {
    ".": "plain",
    "S": "start",
    "T": "target",
    "G": "goal",
    "#": "forbidden",
    "W": "wall",
    "C": "cliff",
    "H": "hole",
}


@dataclass(frozen=True)
class GridRules:
    """What each move pays. The defaults are those of Zhao's figure 7.4."""

    r_target: float = 1.0
    r_forbidden: float = -1.0
    r_boundary: float = -1.0
    r_other: float = 0.0
    r_cliff: float = -100.0
    r_hole: float = 0.0
    episodic: bool = False
    stay: bool = True


@dataclass(frozen=True)
class Grid:
    """A map and its rules. `wind` pushes a move from each column that many cells up."""

    cells: tuple[str, ...]
    rules: GridRules
    moves: tuple[str, ...] = tuple(MOVES)
    wind: tuple[int, ...] = ()

    def environment(self, name: str, gamma: float) -> Environment:
        moves = tuple(move for move in self.moves if self.rules.stay or move != "stay")
        cells = np.array(list("".join(self.cells)))
        ends = np.isin(cells, list("GHT" if self.rules.episodic else "GH"))
        standing = ~ends & ~np.isin(cells, list("WC"))
        if not standing.any():
            raise DataError(
                f"{name} has no cell to move from. Add a start (S) or a plain cell (.)."
            )
        start = evenly(cells == "S" if "S" in cells else standing)
        starts = np.flatnonzero(start).tolist()
        rows = []
        for state in np.flatnonzero(standing).tolist():
            for action, move in enumerate(moves):
                reward, reached = self._move(state, move)
                for lands in starts if cells[reached] == "C" else [reached]:
                    rows.append((state, action, 1.0, reward, lands, False))
        return Environment(
            mdp=Outcomes.of(rows).to_mdp(len(cells)),
            start=start,
            states=numbered(len(cells)),
            actions=numbered(len(moves)),
            scene=Scene(name, moves, grid=tuple(line.replace("G", "T") for line in self.cells)),
            gamma=gamma,
        )

    def _move(self, state: int, move: str) -> tuple[float, int]:
        """The reward and the cell reached."""
        height, width, rules = len(self.cells), len(self.cells[0]), self.rules
        y, x = divmod(state, width)
        down, right = MOVES[move]
        wanted = (y + down - (self.wind[x] if self.wind else 0), x + right)
        y, x = min(max(wanted[0], 0), height - 1), min(max(wanted[1], 0), width - 1)
        cell = self.cells[y][x]
        if cell == "W":
            return rules.r_boundary, state
        if (y, x) != wanted:
            return rules.r_boundary, y * width + x
        pays = {
            "T": rules.r_target,
            "G": rules.r_target,
            "#": rules.r_forbidden,
            "C": rules.r_cliff,
            "H": rules.r_hole,
        }
        return pays.get(cell, rules.r_other), y * width + x


def read_map(path: Path) -> tuple[str, ...]:
    """The rows of a map file. Spacing, blank lines, letter case and a title do not matter."""
    lines = dict(enumerate(path.read_text("utf-8-sig", "replace").splitlines(), start=1))
    rows = {
        number: row.upper().replace("F", ".")  # FrozenLake's plain cell.
        for number, line in lines.items()
        if (row := re.sub(r'[\s,;"]', "", line))
    }
    if not rows:
        raise DataError(f"{path} is empty. Draw a map in it, such as S.#T.")
    drawn = next((row for row in rows.values() if not _strange(row)), "")
    for number in list(itertools.takewhile(lambda n: _is_title(rows[n], len(drawn)), rows)):
        logging.getLogger("tdoffline").warning("%s: line %d is taken for a title.", path, number)
        del rows[number]
    width = len(next(iter(rows.values())))
    for number, row in rows.items():
        if strange := _strange(row):
            legend = ", ".join(f"{cell} {meaning}" for cell, meaning in LEGEND.items())
            raise DataError(
                f"{path}, line {number}: {strange[0]!r} is not a cell. A map is UTF-8 text made "
                f"of: {legend}. For a table of an MDP, use a .csv or .parquet file."
            )
        if re.search(r"[,;]\s*[,;]", lines[number].strip(",; ")):
            raise DataError(f"{path}, line {number} has an empty cell. Write a plain one as a dot.")
        if len(row) != width:
            raise DataError(
                f"{path}, line {number} has {len(row)} cells, but the first row has {width}. "
                "Make every row the same length. A space is no cell: write a plain one as a dot."
            )
    return tuple(rows.values())


def _strange(row: str) -> list[str]:
    return [cell for cell in row if cell not in LEGEND]


def _is_title(row: str, width: int) -> bool:
    """Words that cannot be a mistyped row of the map, nor a row with a remark after it."""
    letters = sum(map(str.isalpha, _strange(row)))
    return letters > 1 and len(row) != width and bool(_strange(row[:width]))
