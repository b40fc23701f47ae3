"""Incidents: what went wrong in a stream, from its first record to its last."""
