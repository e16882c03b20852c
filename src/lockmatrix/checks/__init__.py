"""One pure function per rule: data in, findings out."""
