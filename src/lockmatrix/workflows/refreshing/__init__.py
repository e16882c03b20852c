"""Find which changed pins break a probe, and upgrade around them."""
