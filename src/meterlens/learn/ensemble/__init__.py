"""The granular ensemble of Euclidean and Pearson k-means clusterings."""
