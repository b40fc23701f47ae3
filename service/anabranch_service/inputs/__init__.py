"""Records that the service fetches for itself."""
