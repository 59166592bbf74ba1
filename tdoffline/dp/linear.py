"""Solving a chain's system A v = reward, by iterative refinement.

Each pass solves for the error that the residual implies. The error is at most the residual over
the least leak. Where that says too little, as at gamma 1, the size of the last correction
measures it. Small systems are solved densely. Others use a Krylov method over Gauss-Seidel sweeps,
which is all that a fast-mixing chain needs, and over sparse factors once that proves slow.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

from tdoffline.core.arrays import Floats, Ids, owners, sum_by
from tdoffline.dp.chain import Chain, product, sweep
from tdoffline.dp.factors import Factors
from tdoffline.dp.solution import TOLERANCE, NotConverged, magnitude, require_accuracy, scale

DENSE_STATES = 800
_AIM = 1e-12  # Well inside the tolerance, so that tied actions are seen to be tied.
_ROUNDING = 1e-15
_PASSES = 12
_SWEEPS_PER_STEP = 4
_STEPS_REMEMBERED = 12
_SWEEPS_PER_FACTORING = 300
# The Krylov steps that may pass without the residual shrinking tenfold.
_PATIENCE, _PATIENCE_WITH_FACTORS = 8, 400


class System:
    """One chain's system. `sweeps` counts the work done on it, in passes over its moves."""

    def __init__(self, chain: Chain) -> None:
        self.chain = chain
        self.sweeps = 0
        self._order: Ids = np.arange(len(chain.leak), dtype=np.int32)
        self._factors: Factors | None = None

    def solve(self, guess: Floats, tolerance: float = TOLERANCE) -> tuple[Floats, float]:
        """The solution and its error, which is within `tolerance` of the largest value."""
        if not self.chain.reward.any():
            return np.zeros(len(guess)), 0.0
        with np.errstate(all="ignore"):  # Overflow is refused just below.
            value, error = self._refine(guess)
        require_accuracy(value, error, tolerance)
        return np.where(np.abs(value) < _ROUNDING * scale(value), 0.0, value), error

    def approach(self, guess: Floats, shrink: float) -> Floats | None:
        """Values whose residual is `shrink` times the guess's, unless sweeps are slow to give them."""
        with np.errstate(all="ignore"):
            step, reached = self._attempt(self._residual(guess), shrink)
            return guess + step if reached else None

    def _refine(self, value: Floats) -> tuple[Floats, float]:
        least_leak = max(self.chain.leak.min(initial=1.0), 0.0)
        error = previous = np.inf
        for _ in range(_PASSES):
            residual = self._residual(value)
            excess = _largest(residual / magnitude(value))
            if excess <= _AIM * least_leak:
                return value, _largest(residual) / least_leak if excess else 0.0
            step = self._correction(residual, float(np.clip(_ROUNDING / excess, 1e-10, 1e-3)))
            value = value + step
            error, change = _largest(step), _largest(step / magnitude(value))
            if change <= _AIM or not change < previous:
                break
            previous = change
        return value, error

    def _residual(self, value: Floats) -> Floats:
        return self.chain.reward - product(self.chain, value)

    def _correction(self, residual: Floats, shrink: float) -> Floats:
        step, reached = self._attempt(residual, shrink)
        if not reached and self._factors is None and len(step) > DENSE_STATES:
            self._factors = Factors(self.chain)
            self._order = self._factors.order
            self.sweeps += _SWEEPS_PER_FACTORING
            step, reached = self._attempt(residual, shrink)
        if not reached:
            raise NotConverged
        return step

    def _attempt(self, residual: Floats, shrink: float) -> tuple[Floats, bool]:
        size = _largest(residual)
        if not 0 < size < np.inf:
            return residual, size == 0
        if len(residual) <= DENSE_STATES:
            self.sweeps += 1
            return _solve_densely(self.chain, residual), True
        patience = _PATIENCE_WITH_FACTORS if self._factors else _PATIENCE
        step, reached = _krylov(self._direction, residual / size, shrink, patience)
        return step * size, reached

    def _direction(self, residual: Floats) -> tuple[Floats, Floats]:
        """A rough solution of A z = residual, and its A z."""
        chain, step = self.chain._replace(reward=residual), np.zeros(len(residual))
        for solve in self._factors.solvers if self._factors else ():
            step += solve(residual - product(chain, step))
        for _ in range(_SWEEPS_PER_STEP):
            sweep(chain, step, self._order)
        self.sweeps += _SWEEPS_PER_STEP + 1
        return step, product(chain, step)


def _krylov(
    direction: Callable[[Floats], tuple[Floats, Floats]],
    residual: Floats,
    goal: float,
    patience: int,
) -> tuple[Floats, bool]:
    """Generalized conjugate residuals (Eisenstat, Elman and Schultz, 1983), from a residual of 1.

    It removes the few slow modes that hold sweeps back when gamma is near 1. SciPy's methods would
    do, but importing them takes as long as a large solve.
    """
    solution = np.zeros(len(residual))
    earlier: deque[tuple[Floats, Floats, float]] = deque(maxlen=_STEPS_REMEMBERED)
    milestone, waited = _dot(residual, residual), 0
    while waited < patience:
        step, effect = direction(residual)
        for old_step, old_effect, old_square in earlier:
            overlap = _dot(effect, old_effect) / old_square
            step -= overlap * old_step
            effect -= overlap * old_effect
        square = _dot(effect, effect)
        if not 0 < square < np.inf:
            break
        length = _dot(residual, effect) / square
        solution += length * step
        residual -= length * effect
        if _largest(residual) <= goal:
            return solution, True
        earlier.append((step, effect, square))
        left = _dot(residual, residual)
        milestone, waited = (left, 0) if left < milestone / 100 else (milestone, waited + 1)
    return solution, False


def _solve_densely(chain: Chain, right: Floats) -> Floats:
    states = len(right)
    cell = owners(chain.first) * states + chain.target
    matrix = sum_by(cell, -chain.weight, states * states).reshape(states, states)
    np.fill_diagonal(matrix, chain.diagonal)
    try:
        return np.asarray(np.linalg.solve(matrix, right), np.float64)
    except np.linalg.LinAlgError as error:
        raise NotConverged from error


def _dot(a: Floats, b: Floats) -> float:
    """Not `a @ b`, whose BLAS threads make the last bits depend on the number of cores."""
    return float(np.einsum("i,i", a, b))


def _largest(values: Floats) -> float:
    return float(max(values.max(initial=0.0), -values.min(initial=0.0)))
