"""One module per command, named after it; its `build` turns the result into a page."""
