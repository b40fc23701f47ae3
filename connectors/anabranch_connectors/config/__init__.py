"""A stream's stored settings."""
