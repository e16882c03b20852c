"""Reading and writing files: configuration, requirements, locks."""
