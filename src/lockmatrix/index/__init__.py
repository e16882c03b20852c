"""Package indexes: HTTP, the simple API, remote wheels and the user's settings."""
