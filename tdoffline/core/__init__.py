"""Errors, shared types, the TD rules and the policy for compiling kernels."""
