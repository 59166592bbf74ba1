"""Hints that speed up a compiled kernel and change no result."""

from tdoffline.core.arrays import Array

AHEAD = 64  # The rows that a hot loop gets through while memory answers a prefetch.


def prefetch(array: Array, index: int) -> None:
    """Ask the processor to start loading `array[index]`. The interpreter ignores this."""


def unsigned(index: int) -> int:
    """Promise that a subscript is not negative, which spares a hot loop the check for that."""
    return index
