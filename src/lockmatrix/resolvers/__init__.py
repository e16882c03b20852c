"""Everything that talks to a resolver or an index."""
