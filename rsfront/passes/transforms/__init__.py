"""Target-independent IR transformations."""
