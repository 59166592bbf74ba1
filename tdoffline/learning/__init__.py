"""Batch and sequential replay. Nothing here sees an environment."""
