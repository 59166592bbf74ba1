"""When a kernel runs as Python and when as machine code.

A kernel is a loop over arrays, marked with `@kernel`. Compiling one takes seconds, so small jobs
run it in the interpreter, and large ones run it compiled by Numba, without the GIL. Both give the
same bits, provided that a kernel and the plain functions that it calls keep to these rules:

- Arguments are C-contiguous arrays, numbers, or named tuples of those. A `bool` or an `IntEnum`
  is a compile-time constant, so branching on one costs nothing. The result is a number or None.
- Arrays are only indexed, by element, and measured with `len` or `.shape`. The caller allocates.
- Nothing raises or divides by zero. Integers overflow only in bits that are then masked away.
- Nothing checks bounds, so ids are validated first.
- One call's work is about proportional to its largest array. Loops over sweeps belong in Python,
  which also lets Ctrl-C through.

`TDOFFLINE_JIT=always` or `never` overrides the choice.
"""

import functools
import os
import time
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np

from tdoffline.core.native import Call, Routine

P = ParamSpec("P")
R = TypeVar("R")

# The interpreter is kept until it has cost about as much as the alternative would.
_SECONDS_PER_ELEMENT = 1e-6
_SECONDS_TO_LOAD = 0.03
_SECONDS_TO_COMPILE = 1.0
_seconds_interpreted = 0.0


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a loop that is compiled when the job is large enough to repay it."""
    result_type = function.__annotations__["return"]

    @functools.wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> Any:
        if kwargs:
            raise TypeError("Kernels take positional arguments only.")
        call = Call(function, args)
        routine = _routine_for(call)
        result = routine(call) if routine else _interpret(function, args)
        return None if result_type is None else result_type(result)

    return run


def _routine_for(call: Call) -> Routine | None:
    mode = os.environ.get("TDOFFLINE_JIT")
    cost = _seconds_interpreted + call.largest * _SECONDS_PER_ELEMENT
    if mode == "never" or (mode != "always" and cost < _SECONDS_TO_LOAD and not Routine.in_use()):
        return None
    return Routine.find(call, or_compile=mode == "always" or cost >= _SECONDS_TO_COMPILE)


def _interpret(function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    global _seconds_interpreted
    started = time.perf_counter()
    result = function(*map(_as_python, args))
    _seconds_interpreted += time.perf_counter() - started
    return result


def _as_python(value: Any) -> Any:
    """Memory views index several times faster than arrays, and yield Python's own numbers."""
    if isinstance(value, np.ndarray):
        return value.data
    if isinstance(value, tuple):
        return type(value)(*map(_as_python, value))
    return value.item() if isinstance(value, np.generic) else value
