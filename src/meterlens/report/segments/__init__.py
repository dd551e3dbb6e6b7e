"""The parts of the reports of `segment` and `assign`."""
