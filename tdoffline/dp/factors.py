"""Sparse direct solves for chains that mix slowly, on only those moves that cannot fill in.

Factoring a large fast-mixing graph would take hours, and a chain may be slow in one part and fast
in another. So two thinned copies are factored, and the Krylov method makes up the difference:

- the moves between near neighbors, which are all the moves of a corridor or a grid;
- each state's likeliest move, which is the only move of a deterministic chain.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tdoffline.core.arrays import Flags, Floats, Ids
from tdoffline.dp.chain import Chain, moves_matrix
from tdoffline.dp.solution import NotConverged

_HUB_LINKS = 200
_BAND_OPERATIONS = 1e9
# Within 6 moves, a plane with diagonal moves has 169 states, and a cubic lattice has 377.
_RADIUS, _FLAT_NEIGHBORHOOD = 6, 300


class Factors:
    """Rough `solvers` of A z = r, and an `order` in which one sweep solves an acyclic chain."""

    def __init__(self, chain: Chain) -> None:
        from scipy.sparse.csgraph import connected_components

        moves = moves_matrix(chain)
        components, label = connected_components(moves, connection="strong")
        # SciPy numbers a component after all those that it leads to.
        self.order: Ids = np.argsort(label, kind="stable").astype(np.int32)
        self.solvers: list[Callable[[Floats], Floats]] = []
        if components == len(label):
            return
        moves = moves.tocoo()
        likeliest = moves.data > chain.diagonal[moves.row] / 2
        near = likeliest if likeliest.all() else _near(moves)
        if near.any():
            self.solvers.append(_factor(moves, near, chain.diagonal))
        if (likeliest & ~near).any():
            self.solvers.append(_factor(moves, likeliest, chain.diagonal))


def _near(moves: Any) -> Flags:
    """The moves within a band that is cheap to factor, once states are ordered breadth first."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    states = moves.shape[0]
    hub = np.bincount(np.concatenate(moves.coords), minlength=states) > _HUB_LINKS
    local: Flags = ~hub[moves.row] & ~hub[moves.col]  # A hub would make all states neighbors.
    links = _only(moves, local)
    links = (links + links.T).tocsr().astype(bool)
    position = np.argsort(reverse_cuthill_mckee(links, symmetric_mode=True))
    band = np.sqrt(_BAND_OPERATIONS / states)
    if _is_flat(links):  # Then a fill-reducing order does far better than the band suggests.
        band = max(band, 6 * np.sqrt(states))
    local &= np.abs(position[moves.row] - position[moves.col]) <= band
    return local


def _is_flat(links: Any) -> bool:
    """Whether the neighborhoods of a sample of states grow no faster than in a plane."""
    around = links[:: links.shape[0] // 64 + 1]
    for _ in range(_RADIUS - 1):
        around = around + around @ links
        if np.diff(around.indptr).max() > _FLAT_NEIGHBORHOOD:
            return False
    return True


def _factor(moves: Any, kept: Flags, diagonal: Floats) -> Callable[[Floats], Floats]:
    from scipy.sparse import diags_array
    from scipy.sparse.linalg import splu

    matrix = (diags_array(diagonal) - _only(moves, kept)).tocsc()
    try:  # The diagonal dominates, so no pivoting is needed.
        factors = splu(matrix, diag_pivot_thresh=0.0, relax=1, panel_size=4)
    except RuntimeError as error:
        raise NotConverged from error
    solve: Callable[[Floats], Floats] = factors.solve
    return solve


def _only(moves: Any, kept: Flags) -> Any:
    return type(moves)((moves.data[kept], (moves.row[kept], moves.col[kept])), moves.shape)
