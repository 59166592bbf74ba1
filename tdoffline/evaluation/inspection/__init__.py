"""What `inspect` finds out about a log, in one pass."""
