"""One group in each space: threshold, clusters and outliers."""
