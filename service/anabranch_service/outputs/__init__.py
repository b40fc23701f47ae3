"""Results on their way to other systems."""
