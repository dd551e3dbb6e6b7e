"""`Batches` on a Spark cluster. It partitions, ships and gathers, and holds no rule of its own."""
