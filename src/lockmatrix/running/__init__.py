"""Hardware, environments, and launching probes in them."""
