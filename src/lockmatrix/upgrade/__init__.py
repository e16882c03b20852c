"""`refresh` and `bisect`: find the changed pins that break something, and hold them back."""
