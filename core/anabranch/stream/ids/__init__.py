"""Lasting ids: what each cluster remembers, and which component continues it."""
