"""Tabular reinforcement learning from logs."""
