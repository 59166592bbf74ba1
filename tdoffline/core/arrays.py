"""Names for the array types that cross into kernels, and helpers for grouped arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Ids = NDArray[np.int32]
Longs = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Codes = NDArray[np.uint8]
Array = NDArray[Any]


def offsets(group: Array, groups: int) -> Longs:
    """Where each group starts in an array sorted by `group`, with the total appended."""
    first = np.zeros(groups + 1, np.int64)
    np.cumsum(np.bincount(group, minlength=groups), out=first[1:])
    return first


def owners(first: Longs) -> Ids:
    """The group of each element: the inverse of `offsets`."""
    return np.repeat(np.arange(len(first) - 1, dtype=np.int32), np.diff(first))


def sum_by(group: Array, values: Array, groups: int) -> Floats:
    """The sum of `values` within each group."""
    return np.bincount(group, values, minlength=groups).astype(np.float64, copy=False)


def ratio(top: Array, bottom: Array, otherwise: float = 0.0) -> Floats:
    """`top / bottom`, with `otherwise` where `bottom` is 0."""
    result = np.full(len(top), otherwise)
    np.divide(top, bottom, out=result, where=bottom != 0)
    return result


def aligned_zeros(length: int, dtype: type[np.generic]) -> Array:
    """Zeros that start on a cache line, so that a table's short rows each lie within one."""
    padded = np.zeros(length + 64, dtype)
    skip = -padded.ctypes.data % 64 // padded.itemsize
    return padded[skip : skip + length]


def ranges(first: Longs, groups: Array) -> tuple[Longs, Longs]:
    """The indices of the elements of `groups`, one group after another, and their new offsets."""
    sizes = first[groups + 1] - first[groups]
    starts = np.concatenate([[0], np.cumsum(sizes)])
    return np.arange(starts[-1]) + np.repeat(first[groups] - starts[:-1], sizes), starts
