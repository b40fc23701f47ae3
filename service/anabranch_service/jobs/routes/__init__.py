"""Jobs in the web process."""
