"""What every layer needs in order to run: threads, compiled kernels, progress and seeded draws."""
