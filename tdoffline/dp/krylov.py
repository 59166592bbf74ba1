"""Krylov methods, which remove the few slow errors that hold sweeps back when gamma is near 1."""

from collections import deque
from collections.abc import Callable

import numpy as np

from tdoffline.core.arrays import Floats
from tdoffline.core.jit import kernel
from tdoffline.dp.chain import Chain, product

_STEPS_REMEMBERED = 12
_PROGRESS = 0.95
_MOST_STEPS = 500


def conjugate_residuals(
    chain: Chain, roughly: Callable[[Floats], Floats], goal: float, patience: int
) -> tuple[Floats, float]:
    """Solve a chain by generalized conjugate residuals, given a way to solve it `roughly`.

    It stops when no residual exceeds `goal`, or after `patience` steps without a tenfold gain, and
    gives the largest residual too. SciPy's methods take as long to import as a large solve takes.
    """
    solution = np.zeros(len(chain.reward))
    seed = residual = chain.reward.copy()
    earlier: deque[tuple[Floats, Floats, float]] = deque(maxlen=_STEPS_REMEMBERED)
    milestone = left = _dot(residual, residual)
    waited = 0
    while waited < patience and largest(residual) > goal:
        step = roughly(seed)
        effect = product(chain, step)
        for old_step, old_effect, old_square in earlier:
            overlap = _dot(effect, old_effect) / old_square
            _add(step, -overlap, old_step)
            _add(effect, -overlap, old_effect)
        square = _dot(effect, effect)
        if not 0 < square < np.inf:
            break
        earlier.append((step, effect, square))
        length = _dot(residual, effect) / square
        _add(solution, length, step)
        _add(residual, -length, effect)
        before, left = left, _dot(residual, residual)
        # A residual that has hardly changed would only give the same direction again.
        seed = residual if left < _PROGRESS * before else effect / square**0.5
        milestone, waited = (left, 0) if left < milestone / 100 else (milestone, waited + 1)
    return solution, largest(residual)


def biconjugate_gradients(
    chain: Chain, roughly: Callable[[Floats], Floats], goal: float, start: Floats
) -> tuple[Floats, float]:
    """The same by BiCGSTAB, which is less steady but does not stall where many errors are slow."""
    from scipy.sparse.linalg import LinearOperator, bicgstab

    shape = len(start), len(start)
    matrix = LinearOperator(shape, lambda value: product(chain, value), dtype=float)
    inverse = LinearOperator(shape, roughly, dtype=float)
    solution, _ = bicgstab(matrix, chain.reward, start, rtol=goal, maxiter=_MOST_STEPS, M=inverse)
    return solution, largest(chain.reward - product(chain, solution))


@kernel
def _add(total: Floats, times: float, term: Floats) -> None:
    for i in range(len(total)):
        total[i] += times * term[i]


def _dot(a: Floats, b: Floats) -> float:
    """Not `a @ b`, whose BLAS threads make the last bits depend on the number of cores."""
    return float(np.einsum("i,i", a, b))


def largest(values: Floats) -> float:
    """The largest magnitude."""
    return float(max(values.max(initial=0.0), -values.min(initial=0.0)))
