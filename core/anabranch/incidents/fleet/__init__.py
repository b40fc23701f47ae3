"""Evidence that only a fleet has: a key that differs from its peers, and one that falls silent."""
