"""Which variables move together, and when that changes."""
