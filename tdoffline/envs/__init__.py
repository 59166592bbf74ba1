"""Environments: builders that return an MDP, and the Gymnasium adapter."""
