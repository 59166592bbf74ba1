"""The experiments of `tdoffline demo`. Each takes a seed and returns its `Findings`."""
