"""uv and pip-tools behind one signature, and where torch comes from."""
