"""Readings to day curves, cleaned, a batch of whole meters at a time."""
