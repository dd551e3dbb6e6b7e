"""The public functions: they read the inputs, pick one machine or Spark, and call an analysis."""
