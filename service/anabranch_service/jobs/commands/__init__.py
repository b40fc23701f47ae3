"""The commands that run analyses and manage jobs."""
