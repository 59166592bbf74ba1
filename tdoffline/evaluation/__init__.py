"""Estimators, intervals and safe improvement. Nothing here sees an environment."""
