"""The floor: decode the columns that Q-learning needs, and do nothing with them."""

import sys

import polars as pl

scan = pl.scan_csv if sys.argv[1].endswith(".csv") else pl.scan_parquet
unused = "episode", "step", "next_action", "truncated", "action_prob"
columns = scan(sys.argv[1]).drop(unused, strict=False)
print(sum(len(frame) for frame in columns.collect_batches()))
