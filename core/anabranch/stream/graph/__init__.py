"""The neighbourhood graph's components, found through an index of balls."""
