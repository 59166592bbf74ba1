"""Increments, clusters and serving."""
