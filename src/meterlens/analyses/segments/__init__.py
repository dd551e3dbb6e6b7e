"""Grouping meters, or single days, by the shape of their load."""
