"""uv and pip-tools behind one protocol, and where torch comes from."""
