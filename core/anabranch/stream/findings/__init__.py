"""What the user is told, ranked."""
