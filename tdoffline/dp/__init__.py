"""Dynamic programming over an MDP, whether known or counted."""
