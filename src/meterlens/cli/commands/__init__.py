"""One thin module per family of commands."""
