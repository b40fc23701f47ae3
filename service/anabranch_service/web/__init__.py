"""The web process: its application, its door and its server."""
