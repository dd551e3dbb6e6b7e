"""From files and frames to cells: archives, separators, headers and chunks. No column has a role yet."""
