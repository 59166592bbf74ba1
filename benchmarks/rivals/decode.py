"""The floor: decode the five columns that Q-learning needs, and do nothing with them."""

import sys

import polars as pl

columns = pl.scan_parquet(sys.argv[1]).select(
    "state", "action", "reward", "next_state", "terminated"
)
print(sum(len(frame) for frame in columns.collect_batches()))
