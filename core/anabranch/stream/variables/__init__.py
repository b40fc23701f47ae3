"""What is learnt of each variable alone: its quantiles, its scale, and whether it is a counter."""
