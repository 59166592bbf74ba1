"""A greedy model applied by a streaming Polars join. Arguments: MODEL DATA OUT COMPRESSION."""

import sys

import polars as pl

model, data, out, compression = sys.argv[1:]
policy = (
    pl.scan_parquet(model)
    .filter(pl.col("probability") > 0)
    .select("state", policy_action="action", policy_prob="probability", policy_value="q")
)
rows = pl.scan_csv(data) if data.endswith(".csv") else pl.scan_parquet(data)
joined = rows.join(policy, on="state", how="left", maintain_order="left")
joined.sink_parquet(out, compression=compression)
