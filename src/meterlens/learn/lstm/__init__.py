"""A network of two LSTMs: one over a customer's months, and one over its attributes."""
