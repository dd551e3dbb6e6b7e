"""The limits on input, set well above real use. docs/inputs.md states them."""

MOST_COLUMNS = 100_000
LONGEST_LINE_BYTES = 4 * 2**20
MOST_LINES_ABOVE_HEADER = 100
MOST_CHANNELS = 1_000
MOST_ZIP_MEMBERS = 100_000
DEEPEST_NESTING = 3  # archives inside archives
# Meter files shrink 5 to 50 times and a file of zeros 1,000 times. Small archives may expand as they like.
MOST_EXPANSION = 300
FREE_EXPANSION_BYTES = 64 * 2**20
LARGEST_WORKBOOK_BYTES = 2**30  # unpacked; a workbook has to be read whole
MOST_SHEET_CELLS = 50_000_000
MOST_UNREADABLE_SHARE = 0.01
