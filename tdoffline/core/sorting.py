"""Sorting by small integer keys in linear time."""

import numpy as np

from tdoffline.core.arrays import Array, Ids, Longs
from tdoffline.core.hints import unsigned
from tdoffline.core.jit import kernel


def stable_order(*keys: Array) -> Ids:
    """The order that sorts by the first key, then the second, and so on. No key is negative."""
    order = np.arange(len(keys[0]), dtype=np.int32)
    for key in reversed(keys):
        if len(key) and (most := int(key.max())) > key.min():
            before, order = order, np.empty_like(order)
            _counting_sort(
                key.astype(np.int32, copy=False), before, np.zeros(most + 2, np.int64), order
            )
    return order


@kernel
def _counting_sort(key: Ids, before: Ids, place: Longs, after: Ids) -> None:
    for i in range(len(key)):
        place[unsigned(key[i] + 1)] += 1
    for k in range(1, len(place)):
        place[k] += place[k - 1]
    for i in range(len(key)):
        k = unsigned(key[unsigned(before[i])])
        after[unsigned(place[k])] = before[i]
        place[k] += 1
