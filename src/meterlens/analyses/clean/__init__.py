"""Cleaning as a job of its own: the cleaned readings as a table, and how complete they are."""
