"""Script B: a Polars streaming group_by, then QuantEcon's sparse modified policy iteration.

Usage: LOG OUT.npy GAMMA STATES ACTIONS EPSILON. The group key is packed into one integer, which is
Polars's fastest case. Terminated rows lead to one extra, absorbing state.
"""

import sys

import numpy as np
import polars as pl
from quantecon.markov import DiscreteDP
from scipy.sparse import csr_array

log, out = sys.argv[1:3]
gamma, states, actions, epsilon = (
    kind(x) for kind, x in zip((float, int, int, float), sys.argv[3:], strict=True)
)

following = pl.when("terminated").then(states).otherwise("next_state")
key = (pl.col("state").cast(pl.Int64) * actions + pl.col("action")) * (states + 1) + following
counts = (
    pl.scan_parquet(log)
    .group_by(key.alias("key"))
    .agg(pl.len(), pl.col("reward").sum())
    .collect(engine="streaming")
    .sort("key")
)
pair, target = np.divmod(
    np.append(counts["key"], states * actions * (states + 1) + states), states + 1
)
count, reward = np.append(counts["len"], 1.0), np.append(counts["reward"], 0.0)
starts = np.flatnonzero(np.diff(pair, prepend=-1))
visits, bounds = np.add.reduceat(count, starts), np.append(starts, len(pair))
transitions = csr_array(
    (count / np.repeat(visits, np.diff(bounds)), target, bounds), shape=(len(starts), states + 1)
)
rewards = np.add.reduceat(reward, starts) / visits
problem = DiscreteDP(rewards, transitions, gamma, *np.divmod(pair[starts], actions))
value = problem.solve("modified_policy_iteration", epsilon=epsilon).v
q = np.full(states * actions + 1, np.nan)
q[pair[starts]] = rewards + gamma * (transitions @ value)
np.save(out, q[:-1].reshape(states, actions))
