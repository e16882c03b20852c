"""Work out a configuration from the files that a project already has."""
