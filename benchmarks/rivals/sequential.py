"""Script A: Polars reads the columns, then a cached Numba loop does sequential Q-learning.

Usage: LOG OUT.npy GAMMA STATES ACTIONS [streamed]. It is told the table's size, takes the columns
without copying, and prefetches a large table. `streamed` also overlaps reading with the loop.
"""

import sys

import numba
import numpy as np
import polars as pl
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic


@intrinsic
def prefetch(_, address):
    def emit(context, builder, signature, args):
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        pointer = builder.inttoptr(args[0], cgutils.voidptr_t)
        builder.call(function, [pointer, *map(cgutils.int32_t, (0, 3, 1))])

    return numba.void(numba.int64), emit


@numba.njit(cache=True, nogil=True)
def replay(q, gamma, state, action, reward, next_state, terminated):
    large, base, row = q.size > 1 << 16, np.int64(q.ctypes.data), q.strides[0]
    for i in range(len(state)):
        if large and i + 64 < len(state):
            prefetch(base + next_state[i + 64] * row)
        s, a, s2 = np.uint64(state[i]), np.uint64(action[i]), np.uint64(next_state[i])
        best = q[s2, 0]
        for other in range(1, q.shape[1]):
            best = max(best, q[s2, np.uint64(other)])
        q[s, a] += 0.1 * (reward[i] + gamma * (0.0 if terminated[i] else best) - q[s, a])


log, out, gamma, states, actions, *streamed = sys.argv[1:]
size = int(states) * int(actions)
padded = np.zeros(size + 8)
q = padded[-padded.ctypes.data % 64 // 8 :][:size].reshape(int(states), -1)
columns = pl.scan_parquet(log).select("state", "action", "reward", "next_state", "terminated")
for frame in columns.collect_batches() if streamed else [columns.collect()]:
    start = 0
    for length in frame["state"].chunk_lengths():
        replay(q, float(gamma), *(column.to_numpy() for column in frame.slice(start, length)))
        start += length
np.save(out, q)
