"""The domain jobs. Each takes data that has been read and returns a result object."""
