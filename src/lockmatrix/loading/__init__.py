"""Find the releases whose native code loads on a target."""
