"""Find the locks in a tree, and work out a configuration from them."""
