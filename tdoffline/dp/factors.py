"""Sparse direct solves for chains that mix slowly, on only those parts that cannot fill in.

Factoring a large fast-mixing graph would take hours, and a chain may be slow in one part and fast
in another. So thinned copies are factored, and the Krylov method makes up the difference:

- the moves between near neighbors, which are all the moves of a corridor or a grid;
- the cycles of each state's likeliest move, which with one sweep solve a deterministic chain;
- the flows between slices of the graph, for a chain that is long but too thick to factor.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tdoffline.core.arrays import Flags, Floats, Ids, Longs, sum_by
from tdoffline.dp.chain import Chain, components, moves_matrix
from tdoffline.dp.solution import NotConverged

Solver = Callable[[Floats], Floats]

_HUB_LINKS = 200
_BAND_OPERATIONS = 1e9
_SLICES = 1000
# Within 6 moves, a plane with diagonal moves has 169 states, and a cubic lattice has 377.
_RADIUS, _FLAT_NEIGHBORHOOD = 6, 300
_SWEEPS_TO_ORDER, _VISITS_PER_ENTRY = 40, 10


class Factors:
    """Rough `solvers` of A z = r, and an `order` in which one sweep solves an acyclic chain.

    `sweeps` is about what they cost to make, in passes over the chain's moves.
    """

    def __init__(self, chain: Chain) -> None:
        self.solvers: list[Solver] = []
        self.sweeps = _SWEEPS_TO_ORDER
        self._chain = chain
        moves = moves_matrix(chain).tocoo()
        likeliest = moves.data > chain.diagonal[moves.row] / 2
        label = components(moves)
        track = label if likeliest.all() else components(_only(moves, likeliest))
        self.order: Ids = np.lexsort((track, label)).astype(np.int32)

        left = label[moves.row] == label[moves.col]
        if (left & ~likeliest).any():
            position, near = _arrange(moves)
            left &= ~near
            if left.any():
                self._add_slices(moves, position * _SLICES // len(position))
            self._add_moves(moves, near)
        circling = likeliest & (track[moves.row] == track[moves.col])
        if (circling & left).any():
            self._add_moves(moves, circling)

    def _add_moves(self, moves: Any, kept: Flags) -> None:
        involved = np.zeros(moves.shape[0], np.bool_)
        involved[moves.row[kept]] = involved[moves.col[kept]] = True
        states = np.flatnonzero(involved)
        solve = self._factor(self._chain.diagonal[states], _only(moves, kept)[states][:, states])

        def solve_involved(residual: Floats) -> Floats:
            step = np.zeros(len(residual))
            step[states] = solve(residual[states])
            return step

        self.solvers.append(solve_involved)

    def _add_slices(self, moves: Any, part: Longs) -> None:
        parts = int(part.max()) + 1
        source, target = part[moves.row], part[moves.col]
        crossing = moves.data * (source != target)
        flows = type(moves)((crossing, (source, target)), (parts, parts)).tocsr()
        diagonal = sum_by(part, self._chain.leak, parts) + sum_by(source, crossing, parts)
        solve = self._factor(np.where(diagonal > 0, diagonal, 1.0), flows)
        self.solvers.append(lambda residual: solve(sum_by(part, residual, parts))[part])

    def _factor(self, diagonal: Floats, moves: Any) -> Solver:
        from scipy.sparse import diags_array
        from scipy.sparse.linalg import splu

        matrix = (diags_array(diagonal) - moves).tocsc()
        try:  # The diagonal dominates, so no pivoting is needed.
            factors = splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0.0, relax=1, panel_size=1)
        except RuntimeError as error:
            raise NotConverged from error
        self.sweeps += _VISITS_PER_ENTRY * factors.nnz // len(self._chain.target)
        solve: Solver = factors.solve
        return solve


def _arrange(moves: Any) -> tuple[Longs, Flags]:
    """Each state's place in a breadth-first order, and the moves in a band that factors cheaply."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    states = moves.shape[0]
    hub = np.bincount(np.concatenate(moves.coords), minlength=states) > _HUB_LINKS
    local = ~hub[moves.row] & ~hub[moves.col]  # A hub would make all states neighbors.
    links = _only(moves, local)
    links = (links + links.T).astype(bool)
    position = np.argsort(reverse_cuthill_mckee(links, symmetric_mode=True))
    band = np.sqrt(_BAND_OPERATIONS / states)
    if _is_flat(links):  # Then a fill-reducing order does far better than the band suggests.
        band = max(band, 6 * np.sqrt(states))
    return position, local & (np.abs(position[moves.row] - position[moves.col]) <= band)


def _is_flat(links: Any) -> bool:
    """Whether the neighborhoods of a sample of states grow no faster than in a plane."""
    around = links[:: links.shape[0] // 64 + 1]
    for _ in range(_RADIUS - 1):
        around = around + around @ links
        if np.diff(around.indptr).max() > _FLAT_NEIGHBORHOOD:
            return False
    return True


def _only(moves: Any, kept: Flags) -> Any:
    return type(moves)((moves.data[kept], (moves.row[kept], moves.col[kept])), moves.shape).tocsr()
