"""Solving a chain's system A v = reward, by iterative refinement.

Each pass solves for the error that the residual implies. The error is at most the residual over
the least leak. Where that says too little, as at gamma 1, the size of the last correction
measures it. Small systems are solved densely. Others use a Krylov method over Gauss-Seidel sweeps,
which is all that a fast-mixing chain needs, and over sparse factors once that proves slow.
"""

import numpy as np

from tdoffline.core.arrays import Floats, Ids, owners, sum_by
from tdoffline.dp.chain import Chain, product, sweep
from tdoffline.dp.factors import Factors
from tdoffline.dp.krylov import biconjugate_gradients, conjugate_residuals, largest
from tdoffline.dp.solution import TOLERANCE, NotConverged, magnitude, require_accuracy, scale

DENSE_STATES = 800
_AIM = 1e-11  # Well inside the tolerance, so that tied actions are seen to be tied.
_ROUNDING = 1e-15
_PASSES = 12
_LEAST_SHRINK, _MOST_SHRINK = 1e-3, 1e-12  # Of the residual, in one pass.
_SWEEPS_PER_STEP = 6
# The Krylov steps that may pass without the residual shrinking tenfold.
_PATIENCE, _LAST_PATIENCE = 4, 8


class System:
    """One chain's system. `sweeps` counts the work done on it, in passes over its moves.

    The `factors` of a similar chain are tried first, since they often serve as well as new ones.
    """

    def __init__(self, chain: Chain, factors: Factors | None = None) -> None:
        self.chain = chain
        self.factors = factors
        self.sweeps = 0
        self._by_id: Ids = np.arange(len(chain.leak), dtype=np.int32)
        self._total_leak = chain.leak.sum()
        self._last_resort = False

    def solve(self, guess: Floats, tolerance: float = TOLERANCE) -> tuple[Floats, float]:
        """The solution and its error, which is within `tolerance` of the largest value."""
        if not self.chain.reward.any():
            return np.zeros(len(guess)), 0.0
        with np.errstate(all="ignore"):  # Overflow is refused just below.
            value, error = self._refine(guess, tolerance)
        require_accuracy(value, error, tolerance)
        return np.where(np.abs(value) < _ROUNDING * scale(value), 0.0, value), error

    def approach(self, guess: Floats, shrink: float) -> Floats | None:
        """Values whose residual is `shrink` times the guess's, unless they are slow to come."""
        with np.errstate(all="ignore"):
            step, left = self._attempt(self._residual(guess), shrink)
            return guess + step if left <= shrink else None

    def _refine(self, value: Floats, tolerance: float) -> tuple[Floats, float]:
        least_leak = max(self.chain.leak.min(initial=1.0), 0.0)
        error = previous = np.inf
        for _ in range(_PASSES):
            residual = self._residual(value)
            excess = largest(residual / magnitude(value))
            if excess <= _AIM * least_leak:
                return value, largest(residual) / least_leak if excess else 0.0
            shrink = max(_ROUNDING, _AIM * least_leak / 2) / excess
            step = self._correction(residual, float(np.clip(shrink, _MOST_SHRINK, _LEAST_SHRINK)))
            value = value + step
            error, change = largest(step), largest(step / magnitude(value))
            if change <= _AIM or (change > previous / 2 and error <= tolerance * largest(value)):
                break
            previous = change
        return value, error

    def _residual(self, value: Floats) -> Floats:
        return self.chain.reward - product(self.chain, value)

    def _correction(self, residual: Floats, shrink: float) -> Floats:
        step, left = self._attempt(residual, shrink)
        if not left <= shrink and not self._last_resort:
            self.factors, self._last_resort = Factors(self.chain), True
            self.sweeps += self.factors.sweeps
            step, left = self._attempt(residual, shrink)
        if not left <= _LEAST_SHRINK:
            raise NotConverged
        return step

    def _attempt(self, residual: Floats, shrink: float) -> tuple[Floats, float]:
        """A solution of A z = residual, and the share of the residual that it leaves."""
        size = largest(residual)
        if not size < np.inf:
            raise NotConverged
        if size == 0:
            return residual, 0.0
        if len(residual) <= DENSE_STATES:
            self.sweeps += 1
            return _solve_densely(self.chain, residual), 0.0
        chain = self.chain._replace(reward=residual / size)
        patience = _LAST_PATIENCE if self._last_resort else _PATIENCE
        step, left = conjugate_residuals(chain, self._roughly, shrink, patience)
        if left > shrink and self._last_resort:
            further = biconjugate_gradients(chain, self._roughly, shrink, step)
            step, left = further if further[1] < left else (step, left)
        return step * size, left

    def _roughly(self, residual: Floats) -> Floats:
        """A rough solution of A z = residual."""
        if self.factors:
            step, order = np.zeros(len(residual)), self.factors.order
            for solve in self.factors.solvers:
                step += solve(residual - product(self.chain, step))
        else:  # In a chain that mixes, the one slow error is the same in every state.
            step, order = np.full(len(residual), residual.sum() / self._total_leak), self._by_id
        for _ in range(_SWEEPS_PER_STEP):
            sweep(self.chain._replace(reward=residual), step, order)
        self.sweeps += _SWEEPS_PER_STEP + 1
        return step


def _solve_densely(chain: Chain, right: Floats) -> Floats:
    states = len(right)
    cell = owners(chain.first) * states + chain.target
    matrix = sum_by(cell, -chain.weight, states * states).reshape(states, states)
    np.fill_diagonal(matrix, chain.diagonal)
    try:
        return np.asarray(np.linalg.solve(matrix, right), np.float64)
    except np.linalg.LinAlgError as error:
        raise NotConverged from error
