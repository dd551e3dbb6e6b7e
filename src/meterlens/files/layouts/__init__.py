"""The three layouts of a table of readings: inferring one for each file, and applying it."""
