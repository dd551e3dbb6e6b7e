"""Multi-objective firefly subspace clustering."""
