"""What the three clustering methods share: the row layout, k-means, quality measures and the fitted form."""
