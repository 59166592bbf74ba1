"""Speed and quality, measured. Run each module with `python -m benchmarks.NAME`."""
