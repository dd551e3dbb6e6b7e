"""Every published figure, beside its peer. Run `python -m benchmarks --help`."""
