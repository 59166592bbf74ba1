"""Rollouts and online control."""
