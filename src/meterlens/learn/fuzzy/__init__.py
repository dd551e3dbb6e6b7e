"""Fuzzy c-means, and the particle swarm that picks its start."""
