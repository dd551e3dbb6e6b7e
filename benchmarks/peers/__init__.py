"""What users would otherwise run: scripts and plain versions of other methods, for comparison only."""
